/* Ranks, jobs and roles from variables, groups, communicators and ancestry. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "target/rank_tree.h"
#include "unit.h"

static struct rank_tree tree;
static struct identity identities[16];
static size_t started;

static int clear(void **state)
{
	while (started)
		identity_free(&identities[--started]);
	rank_tree_free(&tree);
	return 0;
}

/* A space stands for the NUL between strings. */
static struct buffer strings(const char *text)
{
	struct buffer buffer = { 0 };

	for (; *text; text++)
		buffer_add(&buffer, *text == ' ' ? "" : text, 1);
	buffer_add(&buffer, "", 1);
	return buffer;
}

static void take_variables(struct rank_node *node, const char *variables)
{
	struct buffer text = strings(variables);

	identity_take_environment(node->context, &text);
	node->now = node->identity->hint;
	buffer_free(&text);
}

static struct rank_node *start(struct rank_node *parent, const char *command, const char *variables)
{
	struct rank_node *node = rank_tree_add(&tree, parent);
	struct identity *identity = &identities[started++];
	struct buffer text = strings(command);

	identity_reset(identity);
	identity_take_command(identity, &text);
	buffer_free(&text);
	node->identity = node->context = identity;
	take_variables(node, variables);
	node->at_exec = node->now;
	node->has_launcher_name = identity->launcher;
	node->start_time = started;
	node->ppid = parent ? (pid_t)parent->start_time : 0;
	node->network = 1;
	rank_tree_place(&tree, node);
	return node;
}

static void set(struct rank_node *node, const char *variables)
{
	take_variables(node, variables);
	rank_tree_resolve(&tree);
}

static void join(struct rank_node *node, int32_t rank, int32_t size, const char *rendezvous)
{
	node->group = (struct process_group){ (uintptr_t)node, rank, size };
	text_copy(node->group.rendezvous, sizeof(node->group.rendezvous), rendezvous);
	rank_tree_resolve(&tree);
}

static void communicate(struct rank_node *node, int32_t rank, int32_t size)
{
	node->communicator = (struct membership){ rank, size, .name = "nccl-1" };
	rank_tree_resolve(&tree);
}

/* As "ROLE RANK/SIZE JOB". */
static const char *place(const struct rank_node *node)
{
	const struct placement *own = &node->placement;
	static char text[128];

	if (own->rank < 0)
		return own->role ? own->role : "none";
	snprintf(text, sizeof(text), "%s %d/%d %s", own->role, own->rank, own->world_size,
		 own->job);
	return text;
}

#define SLURM "SLURM_JOB_ID=42 SLURM_PROCID=0 SLURM_NTASKS=1"
#define assert_place(node, expected) assert_string_equal(place(node), expected)

static void test_torchrun_under_slurm_is_no_rank_but_its_children_are(void **state)
{
	struct rank_node *launcher = start(NULL, "python /v/bin/torchrun train.py", SLURM);
	struct rank_node *rank = start(launcher, "python", SLURM " RANK=9 WORLD_SIZE=16");

	assert_place(launcher, "launcher");
	assert_place(rank, "rank 9/16 42");
	assert_string_equal(rank->placement.rank_from, "RANK");
	assert_place(start(rank, "python", "RANK=9"), "worker 9/16 42");
	assert_place(start(rank, "python", ""), "worker 9/16 42");
}

static void test_spawned_ranks_leave_the_rank_that_they_inherited(void **state)
{
	struct rank_node *parent = start(NULL, "python", SLURM);
	struct rank_node *helper = start(parent, "python", SLURM);
	struct rank_node *child = start(parent, "python", SLURM);
	struct rank_node *early = start(start(child, "sh", SLURM), "cat", SLURM);
	struct rank_node *forked = start(child, "python", SLURM);

	assert_place(child, "worker 0/1 42");
	join(child, 1, 2, "h:1");
	forked->group = child->group;
	rank_tree_resolve(&tree);
	assert_place(parent, "launcher");
	assert_place(helper, "none");
	assert_place(child, "rank 1/2 42");
	assert_int_equal(child->placement.local_rank, -1);
	assert_place(forked, "worker 1/2 42");
	rank_tree_end(&tree, early->parent);
	rank_tree_end(&tree, child);
	rank_tree_resolve(&tree);
	assert_place(early, "worker 1/2 42");
	assert_place(parent, "launcher");
}

static void test_a_rank_may_start_its_peers(void **state)
{
	struct rank_node *first = start(NULL, "python", "");
	struct rank_node *second = start(first, "python", "LOCAL_RANK=1 WORLD_SIZE=2");

	join(second, 1, 2, "h:1");
	join(first, 0, 2, "h:1");
	assert_place(first, "rank 0/2 h:1");
	assert_place(second, "rank 1/2 h:1");
	assert_int_equal(second->placement.local_rank, 1);
}

static void test_a_rank_that_makes_no_call_stays_in_the_job_of_the_peers_it_started(void **state)
{
	struct rank_node *first = start(NULL, "train", "RANK=0 WORLD_SIZE=2");
	struct rank_node *second = start(first, "train", "RANK=1 WORLD_SIZE=2");

	communicate(second, 1, 2);
	assert_place(first, "rank 0/2 ");
	assert_place(second, "rank 1/2 ");
}

static void test_a_launcher_that_sets_each_rank_s_variable_in_itself_is_no_rank(void **state)
{
	struct rank_node *parent = start(NULL, "launch", ""), *children[2];

	set(parent, "RANK=0 WORLD_SIZE=2");
	children[0] = start(parent, "train", "RANK=0 WORLD_SIZE=2");
	set(parent, "RANK=1");
	children[1] = start(parent, "train", "RANK=1 WORLD_SIZE=2");
	assert_place(parent, "launcher");
	assert_place(children[0], "rank 0/2 ");
	assert_place(children[1], "rank 1/2 ");
}

static void test_the_rank_of_a_pod_is_not_that_of_a_process(void **state)
{
	struct rank_node *parent = start(NULL, "launch", "RANK=0 WORLD_SIZE=2");
	struct rank_node *child = start(parent, "train", "RANK=0 WORLD_SIZE=16");

	assert_place(parent, "launcher");
	assert_place(child, "rank 0/16 ");
}

static void test_a_part_of_the_job_gives_no_rank(void **state)
{
	struct rank_node *node = start(NULL, "train", "PMI_RANK=5 PMI_SIZE=8");

	join(node, 0, 1, "h:1");
	assert_place(node, "rank 5/8 ");
	communicate(node, 1, 2);
	assert_place(node, "rank 5/8 ");
	communicate(node, 2, 8);
	assert_place(node, "rank 5/8 ");
	communicate(node, 10, 16);
	assert_place(node, "rank 10/16 nccl-1");
}

static void test_the_younger_of_two_jobs_with_one_name_gets_a_longer_one(void **state)
{
	struct rank_node *parent = start(NULL, "sh", SLURM), *ranks[4], *worker;

	for (int i = 0; i < 4; i++)
		ranks[i] = start(parent, "python", SLURM);
	worker = start(ranks[1], "python", SLURM);
	join(ranks[1], 0, 2, "h:2");
	join(ranks[2], 1, 2, "h:2");
	join(ranks[3], 1, 2, "h:1");
	join(ranks[0], 0, 2, "h:1");
	assert_string_equal(ranks[0]->placement.job, ranks[3]->placement.job);
	assert_string_equal(ranks[1]->placement.job, ranks[2]->placement.job);
	assert_string_equal(ranks[1]->placement.job, worker->placement.job);
	assert_place(ranks[1], "rank 0/2 42");
	assert_place(ranks[0], "rank 0/2 42/h:1");
	rank_tree_end(&tree, ranks[1]);
	rank_tree_end(&tree, ranks[2]);
	rank_tree_resolve(&tree);
	assert_place(ranks[0], "rank 0/2 42/h:1");
}

static void test_two_containers_may_meet_at_the_same_address(void **state)
{
	struct rank_node *first = start(NULL, "python", ""), *second = start(NULL, "python", "");

	second->network = 2;
	join(first, 0, 1, "localhost:1");
	join(second, 0, 1, "localhost:1");
	assert_place(first, "rank 0/1 localhost:1");
	assert_place(second, "rank 0/1 localhost:1/net2");
}

#define TEST(function) cmocka_unit_test_teardown(function, clear)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_torchrun_under_slurm_is_no_rank_but_its_children_are),
		TEST(test_spawned_ranks_leave_the_rank_that_they_inherited),
		TEST(test_a_rank_may_start_its_peers),
		TEST(test_a_rank_that_makes_no_call_stays_in_the_job_of_the_peers_it_started),
		TEST(test_a_launcher_that_sets_each_rank_s_variable_in_itself_is_no_rank),
		TEST(test_the_rank_of_a_pod_is_not_that_of_a_process),
		TEST(test_a_part_of_the_job_gives_no_rank),
		TEST(test_the_younger_of_two_jobs_with_one_name_gets_a_longer_one),
		TEST(test_two_containers_may_meet_at_the_same_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
