/* Messages come whole, however the bytes are split and whatever lies between them. */
#include <fcntl.h>
#include <unistd.h>

#include "base/memory.h"
#include "remote/channel.h"
#include "unit.h"

static void test_messages_are_found_among_noise_in_pieces_of_any_size(void **state)
{
	static const char stream[] =
		"Welcome\n" MESSAGE_MARK "Hnothex!!" MESSAGE_MARK "Tffffffff" MESSAGE_MARK
		"H00000002hi\nlogout\n" MESSAGE_MARK "T0000000e\0" MESSAGE_MARK
		"D00000000\n" MESSAGE_MARK "A00000000" MESSAGE_MARK "T00000009cut";

	for (size_t piece = 1; piece < sizeof(stream); piece++) {
		struct buffer seen = { 0 };
		struct message message;
		struct channel channel;
		int ends[2];

		assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
		channel = (struct channel){ ends[0], ends[1] };
		for (size_t at = 0; at < sizeof(stream) - 1; at += piece) {
			buffer_add(&channel.unsent, stream + at,
				   MIN(piece, sizeof(stream) - 1 - at));
			channel_flush(&channel);
			assert_true(channel_fill(&channel));
			while (channel_next(&channel, &message))
				buffer_printf(&seen, "%c%zu%s ", message.type, message.size,
					      message.data);
		}
		assert_string_equal(buffer_text(&seen), "H2hi T14 A0 ");
		buffer_free(&seen);
		channel_close(&channel);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_messages_are_found_among_noise_in_pieces_of_any_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
