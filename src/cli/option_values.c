/* The kinds of value that an option can have. */
#include "base/units.h"
#include "cli/options.h"

struct error *option_parse_flag(UNUSED struct arena *arena, UNUSED const struct option *option,
				UNUSED const char *text, void *value)
{
	*(bool *)value = true;
	return NULL;
}

struct error *option_parse_clear(UNUSED struct arena *arena, UNUSED const struct option *option,
				 UNUSED const char *text, void *value)
{
	*(bool *)value = false;
	return NULL;
}

struct error *option_parse_string(UNUSED struct arena *arena, UNUSED const struct option *option,
				  const char *text, void *value)
{
	*(const char **)value = text;
	return NULL;
}

struct error *option_parse_strings(struct arena *arena, UNUSED const struct option *option,
				   const char *text, void *value)
{
	ARENA_PUSH(arena, (struct strings *)value, text);
	return NULL;
}

static struct error *check_range(const struct option *option, const char *text, uint64_t number,
				 void (*show)(struct text *text, uint64_t number))
{
	AUTO_TEXT struct text limit = { 0 };
	bool is_low = number < option->minimum;

	if (!is_low && (!option->maximum || number <= option->maximum))
		return NULL;
	show(&limit, is_low ? option->minimum : option->maximum);
	return error_usage("%s is too %s: the %s is %s", text, is_low ? "small" : "large",
			   is_low ? "least" : "most", text_string(&limit));
}

struct error *option_parse_number(UNUSED struct arena *arena, const struct option *option,
				  const char *text, void *value)
{
	if (!units_parse_count(text, value))
		return error_usage("'%s' is not a whole number from 0 up", text);
	return check_range(option, text, *(uint64_t *)value, text_add_unsigned);
}

struct error *option_parse_size(UNUSED struct arena *arena, const struct option *option,
				const char *text, void *value)
{
	if (!units_parse_size(text, value))
		return error_hint(error_usage("'%s' is not a size", text),
				  "write it as 4096, 64K, 16M or 1G");
	return check_range(option, text, *(uint64_t *)value, units_add_size);
}

struct error *option_parse_time(struct arena *arena, const struct option *option, const char *text,
				void *value)
{
	size_t length = strlen(text);
	bool is_bare = length && text[length - 1] >= '0' && text[length - 1] <= '9';

	if (!units_parse_time(is_bare ? arena_format(arena, "%ss", text) : text, value))
		return error_hint(error_usage("'%s' is not a time", text),
				  "write it as 500us, 20ms, 1.5s, 10m or 2h");
	return check_range(option, text, *(uint64_t *)value, units_add_duration);
}

static bool has_pid(const struct pids *pids, int32_t wanted)
{
	FOR_EACH(pid, pids)
		if (*pid == wanted)
			return true;
	return false;
}

/* Spaces and newlines part pids too, so that "$(pidof x)" and "$(pgrep x)" work. */
struct error *option_parse_pids(struct arena *arena, UNUSED const struct option *option,
				const char *text, void *value)
{
	static const char separators[] = ", \t\n";
	char *rest, *word = strtok_r(arena_string(arena, text), separators, &rest);
	struct pids *pids = value;

	if (!word)
		return error_usage("the list of process ids is empty");
	for (; word; word = strtok_r(NULL, separators, &rest)) {
		uint64_t pid;

		if (!units_parse_count(word, &pid) || pid == 0 || pid > INT32_MAX)
			return error_hint(error_usage("'%s' is not a process id", word),
					  "for a process by its name, write \"$(pidof NAME)\"");
		if (!has_pid(pids, (int32_t)pid))
			ARENA_PUSH(arena, pids, (int32_t)pid);
	}
	return NULL;
}

struct error *option_parse_choice(struct arena *arena, const struct option *option,
				  const char *text, void *value)
{
	char *choices = arena_string(arena, option->argument);

	for (unsigned index = 0; choices; index++) {
		if (strcmp(strsep(&choices, "|"), text) == 0) {
			*(unsigned *)value = index;
			return NULL;
		}
	}
	return error_usage("'%s' is not one of %s", text, option->argument);
}
