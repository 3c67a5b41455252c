#include "target/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "target/memory.h"

#define ANCESTORS 16

static bool parse_id(const char *text, int64_t *id)
{
	return text && parse_integer(text, 0, UINT32_MAX - 1, id);
}

/* By name, or by uid if `name` is NULL. */
static bool read_passwd(struct account *account, const char *name, uid_t uid)
{
	FILE *file = fopen("/etc/passwd", "re");
	const struct passwd *entry = NULL;

	while (file && (entry = fgetpwent(file))) {
		if (name ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid) {
			*account =
				(struct account){ true, entry->pw_uid, entry->pw_gid,
						  xstrdup(entry->pw_name), xstrdup(entry->pw_dir) };
			break;
		}
	}
	if (file)
		fclose(file);
	return entry != NULL;
}

static void read_groups(struct account *account)
{
	FILE *file = fopen("/etc/group", "re");
	const struct group *entry;

	*vec_add(&account->groups) = account->gid;
	while (file && account->name && (entry = fgetgrent(file))) {
		for (char *const *member = entry->gr_mem; *member; member++) {
			if (strcmp(*member, account->name) == 0 && entry->gr_gid != account->gid)
				*vec_add(&account->groups) = entry->gr_gid;
		}
	}
	if (file)
		fclose(file);
}

static const char *status_line(struct buffer *status, const char *label)
{
	const char *line = strstr(buffer_text(status), label);

	return line ? line + strlen(label) : "";
}

/* The shell that ran sudo has the groups of a directory service too. */
static bool inherit_groups(struct account *account)
{
	struct buffer status = { 0 };
	unsigned real, effective;
	bool found = false;
	pid_t pid = getppid();

	for (int i = 0; i < ANCESTORS && !found &&
			read_small_file(&status, 1 << 20, "/proc/%d/status", pid) == 0;
	     i++) {
		found = sscanf(status_line(&status, "\nUid:"), "%u %u", &real, &effective) == 2 &&
			effective == account->uid;
		pid = (pid_t)strtol(status_line(&status, "\nPPid:"), NULL, 10);
	}
	for (const char *at = status_line(&status, "\nGroups:"); found;) {
		char *end;

		at += strspn(at, " \t");
		if (*at < '0' || *at > '9')
			break;
		*vec_add(&account->groups) = (gid_t)strtoul(at, &end, 10);
		at = end;
	}
	buffer_free(&status);
	return found;
}

void account_of_invoker(struct account *account)
{
	const char *name = getenv("SUDO_USER"), *home = getenv("SUDO_HOME");
	int64_t uid, gid;

	*account = (struct account){ 0 };
	if (geteuid() != 0 || !parse_id(getenv("SUDO_UID"), &uid) ||
	    !parse_id(getenv("SUDO_GID"), &gid) || uid == 0)
		return;
	if (!read_passwd(account, NULL, (uid_t)uid))
		*account = (struct account){ true, (uid_t)uid, 0, name ? xstrdup(name) : NULL,
					     home ? xstrdup(home) : NULL };
	account->gid = (gid_t)gid;
	if (!inherit_groups(account))
		read_groups(account);
}

int account_find(struct account *account, const char *user, struct error *err)
{
	const char *colon = strchr(user, ':');
	char *name = xasprintf("%.*s", (int)strcspn(user, ":"), user);
	int64_t uid = 0, gid = 0;
	bool numeric = parse_id(name, &uid);

	*account = (struct account){ 0 };
	if (!read_passwd(account, numeric ? NULL : name, (uid_t)uid) && numeric)
		*account = (struct account){ true, (uid_t)uid, (gid_t)uid };
	free(name);
	if (!account->known || (colon && !parse_id(colon + 1, &gid)))
		return error_set(
			err, ENOENT,
			"cannot run as '%s': there is no such user in /etc/passwd.\nGive a user of a directory service by number, as UID:GID.",
			user);
	if (colon)
		account->gid = (gid_t)gid;
	read_groups(account);
	return 0;
}

static void correct_variable(const char *name, const char *roots, const char *users)
{
	const char *value = getenv(name);

	if (value && users && strcmp(value, roots) == 0)
		setenv(name, users, 1);
}

int account_become(const struct account *account)
{
	if (!account->known || (account->uid == geteuid() && account->gid == getegid()))
		return 0;
	if (setgroups(account->groups.count, account->groups.items) != 0 ||
	    setgid(account->gid) != 0 || setuid(account->uid) != 0)
		return -errno;
	correct_variable("HOME", "/root", account->home);
	correct_variable("USER", "root", account->name);
	correct_variable("LOGNAME", "root", account->name);
	return 0;
}

void account_free(struct account *account)
{
	free(account->name);
	free(account->home);
	vec_free(&account->groups);
}
