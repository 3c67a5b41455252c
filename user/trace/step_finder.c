#include "trace/step_finder.h"

#include "base/memory.h"
#include "base/text.h"

const enum type_id label_types[] = {
	[PART_OTHER] = TYPE_LABEL,	   [PART_DATALOADER] = TYPE_DATALOADER,
	[PART_FORWARD] = TYPE_FORWARD,	   [PART_OPTIMIZER_STEP] = TYPE_OPTIMIZER,
	[PART_ZERO_GRAD] = TYPE_OPTIMIZER,
};

enum step_part step_part_of_label(const char *label)
{
	static const struct {
		const char *prefix;
		enum step_part part;
	} labels[] = {
		{ "enumerate(DataLoader)#", PART_DATALOADER },
		{ "DistributedDataParallel.forward", PART_FORWARD },
		{ "DataParallel.forward", PART_FORWARD },
		{ "FullyShardedDataParallel.forward", PART_FORWARD },
		{ "Optimizer.step#", PART_OPTIMIZER_STEP },
		{ "Optimizer.zero_grad#", PART_ZERO_GRAD },
	};

	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		if (text_starts_with(label, labels[i].prefix))
			return labels[i].part;
	}
	return PART_OTHER;
}

static void expect_forward(struct steps *steps, int64_t time)
{
	steps->forward_unlabelled = true;
	steps->forward_start = time;
}

bool steps_begin(struct steps *steps, enum step_part part, int64_t time)
{
	bool inferred = part == PART_BACKWARD && steps->forward_unlabelled && !steps->backwards;

	if (part == PART_OTHER)
		return false;
	if (!steps->begun)
		steps->start = time;
	steps->begun = true;
	steps->backwards += part == PART_BACKWARD;
	steps->optimizers += part == PART_OPTIMIZER_STEP;
	if (part == PART_FORWARD || part == PART_BACKWARD) {
		steps->computing = true;
		steps->forward_unlabelled = false;
	}
	return inferred;
}

void steps_abandon(struct steps *steps, enum step_part part)
{
	steps->backwards -= part == PART_BACKWARD;
	steps->optimizers -= part == PART_OPTIMIZER_STEP;
}

bool steps_end(struct steps *steps, enum step_part part, int64_t time)
{
	steps_abandon(steps, part);
	if (part == PART_BACKWARD)
		steps->has_backward = steps->ever_backward = true;
	/* A thread that prefetches may fetch a batch in the middle of a labelled pass. */
	if (part == PART_BACKWARD || part == PART_OPTIMIZER_STEP ||
	    (part == PART_DATALOADER && (steps->forward_unlabelled || !steps->computing)))
		expect_forward(steps, time);
	return part == PART_OPTIMIZER_STEP && !steps->optimizers &&
	       (steps->has_backward || !steps->ever_backward);
}

void steps_advance(struct steps *steps, int64_t time)
{
	steps->number++;
	steps->start = time;
	steps->computing = steps->has_backward = false;
}
