/* Jobs found among real processes, in a PID namespace that holds nothing else. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "target/job_finder.h"
#include "unit.h"

static bool in_namespace;
static int ready[2];

/* Every sleeper is this program again, so that its name can stand for a GPU library. */
static bool marks_all(const char *library)
{
	return strcmp(library, "test_job_finder") == 0;
}

static bool marks_none(const char *library)
{
	return false;
}

static int sleep_for_ever(void)
{
	if (write(STDOUT_FILENO, "", 1) != 1)
		return 1;
	for (;;)
		pause();
}

/* Runs the script in bash under `name`, in which $SLEEP is a sleeper, and waits for those. */
static pid_t start(const char *name, const char *script, int sleepers)
{
	pid_t pid = fork();
	char byte;

	if (pid == 0) {
		char *variables[] = { xasprintf("SLEEP=/proc/%d/exe sleep", getppid()), NULL };

		dup2(ready[1], STDOUT_FILENO);
		execle("/bin/bash", name, "-c", script, NULL, variables);
		_exit(1);
	}
	while (sleepers-- > 0)
		assert_int_equal(read(ready[0], &byte, 1), 1);
	return pid;
}

static int end_all(void **state)
{
	if (in_namespace)
		kill(-1, SIGKILL);
	while (wait(NULL) > 0)
		continue;
	return 0;
}

static struct found_jobs search(bool (*marks_job)(const char *), const char *slurm_job)
{
	struct found_jobs found;

	job_finder_search(&found, &(struct job_query){ marks_job, slurm_job });
	return found;
}

static void need_namespace(void)
{
	if (!in_namespace)
		skip();
}

static void test_each_launcher_is_the_root_of_its_ranks(void **state)
{
	const char *script = "for r in 0 1 2; do RANK=$r WORLD_SIZE=3 $SLEEP & done; wait";
	struct found_jobs found;
	char wanted[64];
	pid_t pids[2];

	need_namespace();
	pids[0] = start("torchrun", script, 3);
	pids[1] = start("torchrun", script, 3);
	start("bash", "$SLEEP", 1);
	found = search(marks_none, NULL);
	assert_int_equal(found.jobs.count, 2);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		snprintf(wanted, sizeof(wanted), "torchrun (pid %d), 3 ranks", pids[i]);
		assert_string_equal(found.jobs.items[i].description, wanted);
		assert_int_equal(found.jobs.items[i].roots.count, 1);
		assert_int_equal(found.jobs.items[i].members.count, 4);
		assert_int_equal(found.jobs.items[i].processes.count, 3);
		assert_int_equal(found.jobs.items[i].processes.items[2].rank, 2);
	}
	found_jobs_free(&found);
}

static void test_a_library_marks_a_job_but_not_the_caller_or_a_login_shell(void **state)
{
	struct found_jobs found;
	pid_t shell;

	need_namespace();
	shell = start("-bash", "$SLEEP & wait", 1);
	found = search(marks_all, NULL);
	assert_int_equal(found.jobs.count, 1);
	assert_true(found.jobs.items[0].roots.items[0] > shell);
	assert_true(text_ends_with(found.jobs.items[0].description, "), 1 process"));
	found_jobs_free(&found);
}

static void test_variables_inherited_from_a_login_shell_make_no_job(void **state)
{
	struct found_jobs found;

	need_namespace();
	start("bash", "RANK=0 WORLD_SIZE=2 exec -a -bash /bin/bash -c '$SLEEP & wait'", 1);
	found = search(marks_none, NULL);
	assert_int_equal(found.jobs.count, 0);
	found_jobs_free(&found);
}

static void test_tasks_of_slurm_are_grouped_and_chosen_by_job(void **state)
{
	struct found_jobs found;

	need_namespace();
	start("bash",
	      "for j in 7 77; do for r in 0 1; do SLURM_JOB_ID=$j SLURM_STEP_ID=0 SLURM_PROCID=$r "
	      "SLURM_NTASKS=2 $SLEEP & done; done; SLURM_JOB_ID=8 SLURM_PROCID=0 $SLEEP & wait",
	      5);
	found = search(marks_none, NULL);
	assert_int_equal(found.jobs.count, 2);
	found_jobs_free(&found);
	found = search(marks_none, "7");
	assert_int_equal(found.jobs.count, 1);
	assert_int_equal(found.jobs.items[0].roots.count, 2);
	assert_true(text_ends_with(found.jobs.items[0].description, " and 1 more), 2 ranks"));
	found_jobs_free(&found);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_each_launcher_is_the_root_of_its_ranks, end_all),
		cmocka_unit_test_teardown(
			test_a_library_marks_a_job_but_not_the_caller_or_a_login_shell, end_all),
		cmocka_unit_test_teardown(test_variables_inherited_from_a_login_shell_make_no_job,
					  end_all),
		cmocka_unit_test_teardown(test_tasks_of_slurm_are_grouped_and_chosen_by_job,
					  end_all),
	};
	bool unshared;
	int status;

	if (argc > 1)
		return sleep_for_ever();
	unshared = unshare(CLONE_NEWPID | CLONE_NEWNS) == 0;
	if (unshared && fork() != 0)
		_exit(wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
	in_namespace = unshared && getpid() == 1 &&
		       mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
		       mount("proc", "/proc", "proc", 0, NULL) == 0 && pipe(ready) == 0;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
