#include "target/python_build.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define FIRST_MINOR 9
#define FIRST_FREE_THREADED 13

/* From 3.13 on, _PyRuntime opens with offsets for debuggers, which may move in any release. */
#define DEBUG_OFFSETS_MINOR 13
#define DEBUG_INTERPRETERS_HEAD 40
#define DEBUG_THREADS_HEAD 72

/* clang-format off */
static const struct python_layout layouts[] = {
	{ /* 3.9 */
	  .interpreter = 40, .threads = 8, .gil = 352,
	  .thread_id = 176, .top = 24,
	  .frame_previous = 24, .frame_code = 32, .frame_position = 104,
	  .code_name = 112, .code_file = 104, .code_first_line = 40, .code_table = 120,
	  .minor = 9, .frame_locals = 360, .thread_exception = 88, .exception_traceback = 32, .tuple_items = 24,
	  .ascii_data = 48, .wide_data = 72, .entry = PYTHON_ENTRY_NAMED },
	{ /* 3.10 */
	  .interpreter = 40, .threads = 8, .gil = 352,
	  .thread_id = 176, .thread_cframe = 48, .cframe_previous = 8, .top = 24,
	  .frame_previous = 24, .frame_code = 32, .frame_position = 96,
	  .code_name = 112, .code_file = 104, .code_first_line = 40, .code_table = 120,
	  .minor = 10, .frame_locals = 352, .thread_exception = 88, .exception_traceback = 32, .tuple_items = 24,
	  .ascii_data = 48, .wide_data = 72, .entry = PYTHON_ENTRY_ALWAYS },
	{ /* 3.11 */
	  .interpreter = 48, .threads = 16, .gil = 360,
	  .thread_id = 152, .thread_cframe = 56, .cframe_previous = 16, .frame_in_cframe = true, .top = 8,
	  .frame_previous = 48, .frame_code = 32, .frame_position = 56, .frame_mark = 68,
	  .code_name = 120, .code_file = 112, .code_first_line = 72, .code_table = 136,
	  .code_body = 184, .code_first_traced = 168,
	  .minor = 11, .frame_locals = 72, .thread_exception = 96, .exception_traceback = 40, .tuple_items = 24,
	  .ascii_data = 48, .wide_data = 72, .entry = PYTHON_ENTRY_FLAG },
	{ /* 3.12 */
	  .interpreter = 48, .threads = 72, .gil_pointer = 384,
	  .thread_id = 136, .thread_cframe = 56, .frame_in_cframe = true, .top = 0,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 70,
	  .code_name = 120, .code_file = 112, .code_first_line = 68, .code_table = 136,
	  .code_body = 192, .code_first_traced = 176,
	  .minor = 12, .frame_locals = 72, .thread_exception = 96, .exception_traceback = 40, .tuple_items = 24,
	  .ascii_data = 40, .wide_data = 56, .entry = PYTHON_ENTRY_SHIM },
	{ /* 3.13 */
	  .interpreter = 640, .threads = 7344, .gil_pointer = 16,
	  .thread_id = 152, .top = 72,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 70,
	  .code_name = 120, .code_file = 112, .code_first_line = 68, .code_table = 136,
	  .code_body = 200, .code_first_traced = 184,
	  .minor = 13, .frame_locals = 72, .thread_exception = 112, .exception_traceback = 40, .tuple_items = 24,
	  .ascii_data = 40, .wide_data = 56, .entry = PYTHON_ENTRY_SHIM },
	{ /* 3.14 */
	  .interpreter = 816, .threads = 7344, .gil_pointer = 16,
	  .thread_id = 152, .top = 72,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 74,
	  .code_name = 120, .code_file = 112, .code_first_line = 68, .code_table = 136,
	  .code_body = 208, .code_first_traced = 192,
	  .minor = 14, .frame_locals = 80, .thread_exception = 112, .exception_traceback = 40, .tuple_items = 32,
	  .ascii_data = 40, .wide_data = 56, .entry = PYTHON_ENTRY_SHIM },
	{ /* 3.15 */
	  .interpreter = 944, .threads = 7336, .gil_pointer = 16,
	  .thread_id = 176, .top = 72,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 74,
	  .code_name = 120, .code_file = 112, .code_first_line = 68, .code_table = 136,
	  .code_body = 208, .code_first_traced = 192,
	  .minor = 15, .frame_locals = 80, .thread_exception = 136, .exception_traceback = 40, .tuple_items = 32,
	  .ascii_data = 40, .wide_data = 56, .entry = PYTHON_ENTRY_SHIM },
};

static const struct python_layout free_threaded_layouts[] = {
	{ /* 3.13 */
	  .interpreter = 640, .threads = 7344, .header = 16,
	  .thread_id = 152, .top = 72,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 70,
	  .code_name = 136, .code_file = 128, .code_first_line = 84, .code_table = 152,
	  .code_body = 216, .code_first_traced = 200,
	  .minor = 13, .frame_locals = 72, .thread_exception = 112, .exception_traceback = 56, .tuple_items = 40,
	  .ascii_data = 56, .wide_data = 72, .entry = PYTHON_ENTRY_SHIM },
	{ /* 3.14 */
	  .interpreter = 816, .threads = 7344, .header = 16, .state_bits = 6,
	  .thread_id = 152, .top = 72,
	  .frame_previous = 8, .frame_code = 0, .frame_position = 56, .frame_mark = 78, .frame_copy = 72,
	  .code_name = 136, .code_file = 128, .code_first_line = 84, .code_table = 152,
	  .code_body = 232, .code_first_traced = 208, .code_copies = 224,
	  .minor = 14, .frame_locals = 80, .thread_exception = 112, .exception_traceback = 56, .tuple_items = 48,
	  .ascii_data = 56, .wide_data = 72, .entry = PYTHON_ENTRY_SHIM },
};
/* clang-format on */

/* All are exported, so a stripped interpreter has them too. */
enum landmark {
	INITIALIZE,
	RUNTIME,
	CODE_TYPE,
	VERSION, /* from 3.11 on */
	SINCE_3_10,
	SINCE_3_9,
	FREE_THREADED, /* such a build lays out every object differently */
	LANDMARKS,
};

static const char *const landmark_names[LANDMARKS] = {
	[INITIALIZE] = "Py_Initialize", [RUNTIME] = "_PyRuntime",
	[CODE_TYPE] = "PyCode_Type",	[VERSION] = "Py_Version",
	[SINCE_3_10] = "PyAIter_Check", [FREE_THREADED] = "_Py_DecRefShared",
	[SINCE_3_9] = "PyCMethod_New",
};

const struct python_layout *python_layout_of(unsigned minor, bool free_threaded)
{
	if (free_threaded)
		return minor - FIRST_FREE_THREADED < ARRAY_SIZE(free_threaded_layouts)
			       ? &free_threaded_layouts[minor - FIRST_FREE_THREADED]
			       : NULL;
	return minor - FIRST_MINOR < ARRAY_SIZE(layouts) ? &layouts[minor - FIRST_MINOR] : NULL;
}

static void note_landmark(void *context, const struct symbol *symbol)
{
	uint64_t *addresses = context;

	for (size_t i = 0; symbol->defined && i < LANDMARKS; i++) {
		if (strcmp(symbol->name, landmark_names[i]) == 0)
			addresses[i] = symbol->address;
	}
}

static uint64_t read_word(const struct binary *binary, uint64_t address)
{
	uint64_t value = 0;

	binary_read(binary, address, &value, sizeof(value));
	return value;
}

static void take_debug_offsets(const struct binary *binary, struct python_runtime *runtime)
{
	uint64_t head = read_word(binary, runtime->address + DEBUG_INTERPRETERS_HEAD);
	uint64_t threads = read_word(binary, runtime->address + DEBUG_THREADS_HEAD);

	if (!head || !threads)
		return;
	runtime->layout.interpreter = head + sizeof(uint64_t); /* the main one follows the head */
	runtime->layout.threads = threads;
}

bool python_identify(const struct binary *binary, struct python_build *build)
{
	const char *name = path_basename(binary_path(binary));
	uint64_t found[LANDMARKS] = { 0 }, version;
	const struct python_layout *layout;
	unsigned major, minor;

	if (!text_starts_with(name, "python") && !text_starts_with(name, "libpython") &&
	    !binary_section(binary, ".PyRuntime", NULL, NULL))
		return false;
	binary_each_symbol(binary, note_landmark, found);
	if (!found[INITIALIZE])
		return false;
	*build = (struct python_build){ .version = "before 3.9" };
	if (!found[SINCE_3_9])
		return true;
	version = found[VERSION]      ? read_word(binary, found[VERSION])
		  : found[SINCE_3_10] ? 0x030a0000
				      : 0x03090000;
	major = version >> 24 & 0xff;
	minor = version >> 16 & 0xff;
	snprintf(build->version, sizeof(build->version), "%u.%u%s", major, minor,
		 found[FREE_THREADED] ? " free-threaded" : "");
	layout = python_layout_of(minor, found[FREE_THREADED]);
	if (major != 3 || !layout || !found[RUNTIME] || !found[CODE_TYPE])
		return true;
	build->supported = true;
	build->runtime = (struct python_runtime){ found[RUNTIME], found[CODE_TYPE], *layout };
	if (minor >= DEBUG_OFFSETS_MINOR)
		take_debug_offsets(binary, &build->runtime);
	return true;
}

struct python_runtime python_runtime_at(const struct python_build *build, uint64_t bias)
{
	struct python_runtime runtime = build->runtime;

	runtime.address += bias;
	runtime.code_type += bias;
	return runtime;
}
