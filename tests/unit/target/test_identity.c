/* Ranks, jobs and containers from what a process shows, and secrets kept out. */
#include <string.h>

#include "target/identity.h"
#include "unit.h"

/* A bar stands for the NUL between strings. */
static struct buffer strings(const char *text)
{
	struct buffer buffer = { 0 };

	for (; *text; text++)
		buffer_add(&buffer, *text == '|' ? "" : text, 1);
	buffer_add(&buffer, "", 1);
	return buffer;
}

static struct identity identify(const char *command, const char *environment)
{
	struct buffer arguments = strings(command), variables = strings(environment);
	struct identity identity = { 0 };

	identity_reset(&identity);
	identity_take_command(&identity, &arguments);
	identity_take_environment(&identity, &variables);
	buffer_free(&arguments);
	buffer_free(&variables);
	return identity;
}

static void test_secrets_are_masked_and_the_rest_is_kept(void **state)
{
	static const char *const cases[][2] = {
		{ "train|--hf_token|abc|--lr|0.1", "train --hf_token *** --lr 0.1" },
		{ "train|--api-key=two words|x", "train --api-key=*** x" },
		{ "train|--password|two words|x", "train --password *** x" },
		{ "train|--tokenizer|gpt2|--max_tokens=5",
		  "train --tokenizer gpt2 --max_tokens=5" },
		{ "train|--use-auth|--epochs|3", "train --use-auth --epochs 3" },
		{ "env|WANDB_API_KEY=abc|A=b|train", "env WANDB_API_KEY=*** A=b train" },
		{ "train|wandb.apiKey=abc", "train wandb.apiKey=***" },
		{ "sh|-c|train --token abc --x 1", "sh -c train --token *** --x 1" },
		{ "sh|-c|TOKEN='a b' train", "sh -c TOKEN=*** train" },
		{ "train|--db=pg://me:abc@host/x", "train --db=pg://me:***@host/x" },
		{ "get|https://h/p?a=1&token=abc&b=2", "get https://h/p?a=1&token=***&b=2" },
		{ "login|hf_abcdefghijklmnopqrstuvwxyz", "login ***" },
		{ "curl|-H|Authorization: Bearer abc", "curl -H Authorization: Bearer ***" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct identity identity = identify(cases[i][0], "");

		assert_string_equal(identity.command, cases[i][1]);
		identity_free(&identity);
	}
}

static void test_later_variables_add_to_the_first_and_only_from_the_allowlist(void **state)
{
	struct identity identity = identify("python", "SLURM_PROCID=1|SLURM_JOB_ID=42|POD_NAME=p");
	struct buffer later = strings("RANK=9|WORLD_SIZE=16|AWS_SECRET=x|RANKS=3");

	assert_int_equal(identity.hint.rank, 1);
	assert_true(identity_take_environment(&identity, &later));
	assert_false(identity_take_environment(&identity, &later));
	assert_int_equal(identity.hint.rank, 9);
	assert_int_equal(identity.hint.world_size, 16);
	assert_string_equal(identity.job, "42");
	assert_string_equal(identity_get(&identity, "POD_NAME"), "p");
	assert_int_equal(identity.attributes.count, 5);
	identity_free(&identity);
	buffer_free(&later);
}

static void test_a_run_id_of_none_names_no_job(void **state)
{
	struct identity identity = identify(
		"python", "TORCHELASTIC_RUN_ID=none|MASTER_ADDR=n1|MASTER_PORT=29500|RANK=x");

	assert_string_equal(identity.job, "n1:29500");
	assert_int_equal(identity.hint.rank, -1);
	identity_free(&identity);
}

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_pod_and_container_come_from_the_cgroup(void **state)
{
	char cgroups[] =
		"0::/kubepods.slice/kubepods-pod12345678_aaaa_bbbb_cccc_1234567890ab.slice/"
		"cri-containerd-" CONTAINER ".scope\n";
	struct identity identity = identify("python", "");

	identity_take_cgroups(&identity, cgroups);
	assert_string_equal(identity_get(&identity, "pod_uid"),
			    "12345678-aaaa-bbbb-cccc-1234567890ab");
	assert_string_equal(identity_get(&identity, "container"), CONTAINER);
	identity_free(&identity);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_secrets_are_masked_and_the_rest_is_kept),
		cmocka_unit_test(test_later_variables_add_to_the_first_and_only_from_the_allowlist),
		cmocka_unit_test(test_a_run_id_of_none_names_no_job),
		cmocka_unit_test(test_pod_and_container_come_from_the_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
