/* Compares the times of the same kernels on the ranks of a job, in a trace that has them. */
#include "analysis/diagnosis/context.h"
#include "base/select.h"

#define SHARED_SHARE                                                                               \
	0.5 /* of a rank's kernel time, which must be in kernels that others run too               \
	     */

struct usual_kernel {
	VEC(struct keyed) means;
	int64_t mean;
};

struct ratio {
	double value, weight;
};

static uint64_t key_of(const struct kernel_times *times)
{
	uint64_t key;

	memcpy(&key, map_key(times), sizeof(key));
	return key;
}

static int compare_ratios(const void *left, const void *right)
{
	return COMPARE(((const struct ratio *)left)->value, ((const struct ratio *)right)->value);
}

/* The median by time, so that a few kernels whose work depends on the data do not decide. */
static double pace_of(const struct gpu_activity *activity, const struct map *usual)
{
	VEC(struct ratio) ratios = { 0 };
	const struct kernel_times *own;
	double all = 0, shared = 0, passed = 0, pace = 0;

	map_for_each(own, &activity->kernels) {
		const struct usual_kernel *kernel = map_find_id(usual, key_of(own));

		all += (double)own->time;
		if (kernel->mean <= 0)
			continue;
		shared += (double)own->time;
		*vec_add(&ratios) = (struct ratio){ (double)own->time / (double)own->count /
							    (double)kernel->mean,
						    (double)own->time };
	}
	vec_sort(&ratios, compare_ratios);
	vec_for_each(ratio, &ratios) {
		pace = passed < shared / 2 ? ratio->value : pace;
		passed += ratio->weight;
	}
	vec_free(&ratios);
	return shared >= SHARED_SHARE * all ? pace : 0;
}

void find_kernel_paces(rank_list *peers)
{
	const struct kernel_times *own;
	struct usual_kernel *kernel;
	struct map usual = { 0 };

	vec_for_each(rank, peers) {
		map_for_each(own, &(*rank)->process->gpu->kernels) {
			kernel = map_obtain_id(&usual, key_of(own), sizeof(*kernel), NULL);
			vec_add(&kernel->means)->key = own->time / (int64_t)own->count;
		}
	}
	map_for_each(kernel, &usual) {
		size_t count = kernel->means.count;

		kernel->mean =
			count > 1 ? select_place(kernel->means.items, count, (count - 1) / 2).key
				  : 0;
		vec_free(&kernel->means);
	}
	vec_for_each(rank, peers)
		(*rank)->kernel_pace = pace_of((*rank)->process->gpu, &usual);
	map_clear(&usual);
}
