#include "target/secrets.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define MASK "***"
#define LEAST_TOKEN_LENGTH 20

/* Whole words of an option's name: "hf_token" is a secret, "tokenizer" and "max_tokens" are not. */
static const char *const secret_words[] = {
	"token",	 "secret", "password",	"passwd",     "pass",	     "passphrase",
	"pwd",		 "key",	   "apikey",	"credential", "credentials", "auth",
	"authorization", "bearer", "signature", "sig",	      "pgpassword",
};

static const char *const token_prefixes[] = { "hf_",	"sk-", "ghp_", "gho_", "github_pat_",
					      "glpat-", "xox", "AKIA", "ASIA", "eyJ" };

static bool is_secret_name(const char *name, size_t length)
{
	for (size_t start = 0, end; start < length; start = end + (end == start)) {
		for (end = start; end < length && isalpha((unsigned char)name[end]);) {
			end++;
			if (end < length && islower((unsigned char)name[end - 1]) &&
			    isupper((unsigned char)name[end]))
				break;
		}
		for (size_t i = 0; i < ARRAY_SIZE(secret_words); i++) {
			if (strlen(secret_words[i]) == end - start &&
			    strncasecmp(name + start, secret_words[i], end - start) == 0)
				return true;
		}
	}
	return false;
}

static bool looks_like_token(const char *value)
{
	size_t length =
		strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");

	for (size_t i = 0; i < ARRAY_SIZE(token_prefixes) && length >= LEAST_TOKEN_LENGTH; i++) {
		if (text_starts_with(value, token_prefixes[i]))
			return true;
	}
	return false;
}

/* Appends a value, less a known kind of token or the password of a URL. */
static void add_value(struct buffer *out, const char *value, size_t length)
{
	const char *scheme = memmem(value, length, "://", 3), *end = value + length;
	const char *user = scheme ? scheme + 3 : end;
	const char *host = memchr(user, '@', MIN(strcspn(user, "/"), (size_t)(end - user)));
	const char *colon = host ? memchr(user, ':', (size_t)(host - user)) : NULL;

	if (looks_like_token(value)) {
		buffer_add_text(out, MASK);
	} else if (host) {
		buffer_add(out, value, (size_t)((colon ? colon + 1 : user) - value));
		buffer_add_text(out, MASK);
		buffer_add(out, host, (size_t)(end - host));
	} else {
		buffer_add(out, value, length);
	}
}

/*
 * An argument may be a whole shell command or a URL with a query, so it is taken word by word.
 * `*next_is_secret` carries an option such as --token over to its value.
 */
static void add_argument(struct buffer *out, const char *at, bool *next_is_secret)
{
	for (bool first = true; *at; first = false) {
		size_t length = strcspn(at, " &?="), rest = strlen(at);
		bool is_secret = *next_is_secret && length && (*at != '-' || at[-1] == '=');

		if (is_secret) {
			/* A value runs to the argument's end, unless the argument is a command. */
			const char *quote = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;

			length = quote ? (size_t)(quote + 1 - at)
				 : first || (at[-1] == '=' && !strpbrk(at, " &"))
					 ? rest
					 : strcspn(at, " &");
			buffer_add_text(out, MASK);
		} else {
			add_value(out, at, length);
		}
		if (length)
			*next_is_secret = !is_secret &&
					  (*at == '-' || at[length] == '=' ||
					   (length == 6 && strncmp(at, "Bearer", 6) == 0)) &&
					  is_secret_name(at, length);
		at += length;
		if (*at)
			buffer_add(out, at++, 1);
	}
}

char *command_without_secrets(const char *arguments, size_t size)
{
	struct buffer out = { 0 };
	bool next_is_secret = false;

	for (const char *at = arguments; at < arguments + size; at += strlen(at) + 1) {
		const char *equals = *at == '-' ? strchr(at, '=') : NULL;

		if (out.size && *at)
			buffer_add_text(&out, " ");
		if (equals && !memchr(at, ' ', (size_t)(equals - at)) &&
		    is_secret_name(at, (size_t)(equals - at))) {
			buffer_printf(&out, "%.*s=" MASK, (int)(equals - at), at);
			next_is_secret = false;
		} else {
			add_argument(&out, at, &next_is_secret);
		}
	}
	return buffer_text(&out);
}

/* As in --token x, token=x, Bearer x and 'token': 'x'. */
static bool introduces_secret(const char *word, size_t length)
{
	const char *after = word + length;

	return (*word == '-' || *after == '=' ||
		(length == 6 && text_starts_with(word, "Bearer")) ||
		((*after == '\'' || *after == '"') && after[1] == ':')) &&
	       is_secret_name(word, length);
}

char *text_without_secrets(const char *text)
{
	static const char separators[] = " \t\r\n'\"`()[]{}<>,;&?=";
	struct buffer out = { 0 };
	bool next_is_secret = false;

	for (const char *at = text; *at;) {
		size_t length = strcspn(at, separators);
		bool is_word = length && !(length == 1 && *at == ':');
		bool is_secret = next_is_secret && is_word && !text_starts_with(at, "--") &&
				 !text_starts_with(at, "Bearer ");
		const char *quote =
			is_secret && (at[-1] == '"' || at[-1] == '\'') ? strchr(at, at[-1]) : NULL;

		length = quote ? (size_t)(quote - at) : MAX(length, 1);
		if (is_secret)
			buffer_add_text(&out, MASK);
		else if (is_word)
			add_value(&out, at, length);
		else
			buffer_add(&out, at, length);
		if (is_word)
			next_is_secret = !is_secret && introduces_secret(at, length);
		at += length;
	}
	return buffer_text(&out);
}
