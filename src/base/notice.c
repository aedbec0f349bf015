#include "base/notice.h"

#include "base/text.h"

void notice(struct notifier *notifier, enum notice_kind kind, const char *format, ...)
{
	AUTO_TEXT struct text message = { 0 };
	va_list arguments;

	if (!notifier)
		return;
	va_start(arguments, format);
	text_vformat(&message, format, arguments);
	va_end(arguments);
	notifier->notify(notifier, kind, text_string(&message));
}

void notice_warn(struct notifier *notifier, struct error *error)
{
	if (error)
		notice(notifier, NOTICE_WARNING, "%s%s%s", error->message, error->hint ? "; " : "",
		       error->hint ?: "");
	error_free(error);
}
