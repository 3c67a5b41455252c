#include "sources/hardware/nic_counters.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "sources/hardware/nic_files.h"

#define NAME_SIZE 96
#define VALUE_SIZE 64

/* clang-format off */
static const struct port_kind {
	enum type_id type;
	const struct counter_file *files;
	const char *state_file, *up; /* the link is up if that file starts with this */
	const char *speed_file;
	double mbps_per_unit;
} rdma_kind = { TYPE_RDMA_PORT, rdma_files, "state", "4", "rate", 1000 },
  ethernet_kind = { TYPE_ETHERNET, ethernet_files, "carrier", "1", "speed", 1 };
/* clang-format on */

struct reading {
	uint64_t values[MAX_COUNTER_FILES];
	bool known[MAX_COUNTER_FILES];
};

struct port {
	const struct port_kind *kind;
	char name[NAME_SIZE];
	int64_t read_at;
	bool present;	     /* in the reading that is under way */
	struct reading last; /* a file that fails keeps its older value */
	bool has_total[NIC_TOTALS];
	uint64_t harmless_ahead[NIC_TOTALS]; /* counted last time, but not yet in their total */
	bool was_up;
};

/* Empty if it cannot be read, as many cannot while a link is down. */
static const char *read_value(int directory, const char *path, char value[VALUE_SIZE])
{
	int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, value, VALUE_SIZE - 1);

	if (fd >= 0)
		close(fd);
	value[MAX(size, 0)] = '\0';
	return value;
}

static bool read_counter(int directory, const struct port *port, int row, struct reading *reading)
{
	char value[VALUE_SIZE];

	if (!isdigit((unsigned char)*read_value(directory, port->kind->files[row].path, value)))
		return false;
	reading->values[row] = strtoull(value, NULL, 10);
	reading->known[row] = true;
	return true;
}

static void read_counters(int directory, struct port *port, struct reading *reading)
{
	const struct counter_file *files = port->kind->files;

	for (int i = 0; files[i].path; i++) {
		if (!files[i].part_of && read_counter(directory, port, i, reading))
			port->has_total[files[i].total] = true;
	}
	for (int i = 0; files[i].path; i++) {
		if (files[i].part_of && !port->has_total[files[i].part_of])
			read_counter(directory, port, i, reading);
	}
}

/* Widths are not published, so a fall from the top quarter of one to the bottom is a wrap. */
static bool may_have_wrapped(const struct counter_file *file, uint64_t before, uint64_t now)
{
	return !file->sticks_at_bits &&
	       ((before >> 30 == 3 && now >> 30 == 0) || (before >> 62 == 3 && now >> 62 == 0));
}

/* A port's counters are reset together, which tells a reset of a large one from a wrap. */
static bool was_reset(const struct port *port, const struct reading *now)
{
	const struct counter_file *files = port->kind->files;

	for (int i = 0; files[i].path; i++) {
		if (port->last.known[i] && now->known[i] && now->values[i] < port->last.values[i] &&
		    !may_have_wrapped(&files[i], port->last.values[i], now->values[i]))
			return true;
	}
	return false;
}

static uint64_t increase(uint64_t before, uint64_t now, bool reset)
{
	if (now >= before)
		return now - before;
	if (reset)
		return now;
	return before >> 32 ? now - before : (uint32_t)(now - before);
}

static void add(struct event *event, enum field_id field, uint64_t amount)
{
	event_set_number(event, field, (int64_t)((uint64_t)event_int(event, field, 0) + amount));
}

/*
 * What is harmless is read after its total, and may have grown in between. That excess is taken off
 * the total's next increase, where it would otherwise pass for errors.
 */
static uint64_t harmless_share(uint64_t *ahead, uint64_t total, uint64_t harmless)
{
	uint64_t earlier = MIN(*ahead, total), current = MIN(harmless, total - earlier);

	*ahead = harmless - current;
	return earlier + current;
}

static void add_counters(struct port *port, const struct reading *now, struct event *event)
{
	bool reset = was_reset(port, now), saturated = false;
	uint64_t totals[NIC_TOTALS] = { 0 };

	for (int i = 0; port->kind->files[i].path; i++) {
		const struct counter_file *file = &port->kind->files[i];
		uint64_t value = now->values[i], before = port->last.values[i];
		uint64_t amount = increase(before, value, reset) << file->unit_shift;
		bool stuck =
			file->sticks_at_bits &&
			(value == (UINT64_C(1) << file->sticks_at_bits) - 1 || value == UINT64_MAX);

		if (!now->known[i])
			continue;
		saturated |= stuck;
		if (port->last.known[i] && file->harmless_in) {
			uint64_t harmless = harmless_share(&port->harmless_ahead[file->harmless_in],
							   totals[file->harmless_in], amount);

			if (harmless)
				add(event, file->field, -harmless);
		} else if (port->last.known[i] && !(stuck && value == before)) {
			add(event, file->field, amount);
			totals[file->total] = amount;
		}
		port->last.values[i] = value;
		port->last.known[i] = true;
	}
	add(event, FIELD_RESET, reset);
	add(event, FIELD_SATURATED, saturated);
}

static void add_link(int directory, struct port *port, struct event *event)
{
	const struct port_kind *kind = port->kind;
	char value[VALUE_SIZE];
	double speed = strtod(read_value(directory, kind->speed_file, value), NULL);
	bool up = text_starts_with(read_value(directory, kind->state_file, value), kind->up);

	if (speed > 0 && speed < INT32_MAX)
		add(event, FIELD_SPEED_MBPS, (uint64_t)(speed * kind->mbps_per_unit));
	add(event, FIELD_LINK, up ? LINK_UP : LINK_DOWN);
	/* Many drivers have no such counter, and InfiniBand's is stuck after 255 flaps. */
	if (!event_has(event, FIELD_LINK_DOWNS))
		add(event, FIELD_LINK_DOWNS, port->was_up && !up);
	port->was_up = up;
}

static struct event reading_event(const struct port *port, int64_t now)
{
	struct event event = event_of(schema_type(port->kind->type));

	event.ts = port->read_at;
	event.dur = now - port->read_at;
	event_set_text(&event, FIELD_DEVICE, port->name);
	return event;
}

static void read_port(struct nic_reader *reader, const struct port_kind *kind, const char *path,
		      const char *name, int64_t now)
{
	int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct reading reading = { 0 };
	struct event event;
	struct port *port;
	bool added;

	if (directory < 0)
		return;
	port = map_obtain_text(&reader->ports, path, sizeof(*port), &added);
	port->kind = kind;
	port->present = true;
	text_copy(port->name, sizeof(port->name), name);
	event = reading_event(port, now);
	port->read_at = now;
	read_counters(directory, port, &reading);
	add_counters(port, &reading, &event);
	add_link(directory, port, &event);
	close(directory);
	if (!added)
		reader->emit(reader->context, &event);
}

/* Calls `visit` with each match of `pattern`, and the part of it that the first star matched. */
static size_t each_match(struct nic_reader *reader, const char *class, const char *suffix,
			 bool (*visit)(struct nic_reader *, const char *path, const char *name,
				       int64_t now),
			 int64_t now)
{
	char *pattern = xasprintf("%s/%s/*%s", reader->classes, class, suffix);
	size_t name_at = strlen(pattern) - strlen(suffix) - 1, count = 0;
	glob_t matches = { 0 };
	char name[NAME_SIZE];

	glob(pattern, 0, NULL, &matches);
	for (size_t i = 0; i < matches.gl_pathc; i++) {
		text_copy(name, sizeof(name), matches.gl_pathv[i] + name_at);
		name[strcspn(name, "/")] = '\0';
		count += visit(reader, matches.gl_pathv[i], name, now);
	}
	globfree(&matches);
	free(pattern);
	return count;
}

static bool read_rdma_port(struct nic_reader *reader, const char *path, const char *device,
			   int64_t now)
{
	char *name = xasprintf("%s/%s", device, path_basename(path));

	read_port(reader, &rdma_kind, path, name, now);
	free(name);
	return true;
}

static bool read_interface(struct nic_reader *reader, const char *match, const char *name,
			   int64_t now)
{
	char *path = xasprintf("%s/net/%s", reader->classes, name);
	char *type = xasprintf("%s/type", path), value[VALUE_SIZE];
	bool is_ethernet = strcmp(read_value(AT_FDCWD, type, value), "1\n") == 0;

	if (is_ethernet)
		read_port(reader, &ethernet_kind, path, name, now);
	free(type);
	free(path);
	return is_ethernet;
}

size_t nic_read(struct nic_reader *reader, int64_t now)
{
	struct port *port;

	each_match(reader, "infiniband", "/ports/*", read_rdma_port, now);
	/* A host has hundreds of virtual interfaces, but a container has nothing else. */
	if (!each_match(reader, "net", "/device", read_interface, now))
		each_match(reader, "net", "", read_interface, now);
	map_for_each(port, &reader->ports) {
		struct event event = reading_event(port, now);

		if (port->present) {
			port->present = false;
			continue;
		}
		add(&event, FIELD_LINK, LINK_GONE);
		reader->emit(reader->context, &event);
		map_remove(&reader->ports, port);
	}
	return map_count(&reader->ports);
}

void nic_reader_free(struct nic_reader *reader)
{
	map_clear(&reader->ports);
}
