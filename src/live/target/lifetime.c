#include "live/target/lifetime.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

static const int handled_signals[] = { SIGCHLD, SIGHUP,	 SIGINT,  SIGQUIT,
				       SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

struct error *lifetime_open(struct lifetime *lifetime, const struct target *target)
{
	sigset_t handled;

	*lifetime = (struct lifetime){ .notifier = target->options.search->notifier,
				       .is_open = true,
				       .is_endless = target->options.everyone };
	sigemptyset(&handled);
	for (size_t i = 0; i < ARRAY_LENGTH(handled_signals); i++)
		sigaddset(&handled, handled_signals[i]);
	/* Under nohup, a hang-up is no reason to stop. */
	if (!target->program && signal(SIGHUP, SIG_DFL) == SIG_IGN) {
		signal(SIGHUP, SIG_IGN);
		sigdelset(&handled, SIGHUP);
	}
	sigprocmask(SIG_BLOCK, &handled, &lifetime->inherited_mask);
	lifetime->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
	if (lifetime->signals < 0)
		return error_system(errno, "cannot watch for signals");
	FOR_EACH(pid, &target->pids) {
		int process = pidfd_open(*pid, 0);

		if (process < 0)
			return error_system(errno, "cannot watch process %" PRId32, *pid);
		VECTOR_PUSH(&lifetime->processes, process);
	}
	if (!target->program)
		return NULL;
	return launch_hold(&lifetime->launch, target->program, target->options.command,
			   target->account, &lifetime->inherited_mask);
}

/* False if one of them ends tracing. */
static bool take_signals(struct lifetime *lifetime)
{
	struct launch *launch = &lifetime->launch;
	struct signalfd_siginfo info;
	bool goes_on = true;

	while (read(lifetime->signals, &info, sizeof(info)) == sizeof(info)) {
		/* The terminal's signals, and the command's to its group, have reached it. */
		bool is_ours_alone =
			info.ssi_code != SI_KERNEL && (int32_t)info.ssi_pid != launch->pid;

		if (info.ssi_signo == SIGCHLD)
			continue;
		if (!launch->pid || launch_poll(launch))
			goes_on = false;
		else if (is_ours_alone)
			kill(launch->pid, (int)info.ssi_signo);
	}
	if (launch->pid)
		launch_poll(launch);
	return goes_on;
}

static bool has_target(const struct lifetime *lifetime)
{
	return lifetime->is_endless || lifetime->processes.count ||
	       (lifetime->launch.pid && !lifetime->launch.has_ended);
}

/* A command that has made itself a daemon looks like one that hangs. */
static void note_outliving(struct lifetime *lifetime, uint64_t waited)
{
	if (lifetime->outlived >= NANOSECONDS_PER_SECOND)
		return;
	lifetime->outlived += waited;
	if (lifetime->outlived >= NANOSECONDS_PER_SECOND)
		notice(lifetime->notifier, NOTICE_NOTE,
		       "the command has ended, and its children are still traced; Ctrl-C ends it");
}

bool lifetime_wait(struct lifetime *lifetime, int descriptor, uint64_t nanoseconds)
{
	struct timespec timeout = { (time_t)(nanoseconds / NANOSECONDS_PER_SECOND),
				    (long)(nanoseconds % NANOSECONDS_PER_SECOND) };
	size_t running = lifetime->processes.count;
	/* Tracing lasts until every process has ended, so watching one at a time is enough. */
	struct pollfd watched[] = {
		{ .fd = lifetime->signals, .events = POLLIN },
		{ .fd = running ? lifetime->processes.items[running - 1] : -1, .events = POLLIN },
		{ .fd = descriptor, .events = POLLIN },
	};

	if (!has_target(lifetime))
		return false;
	if (ppoll(watched, ARRAY_LENGTH(watched), &timeout, NULL) == 0 &&
	    lifetime->launch.has_ended)
		note_outliving(lifetime, nanoseconds);
	if (watched[1].revents)
		close(lifetime->processes.items[--lifetime->processes.count]);
	return (!watched[0].revents || take_signals(lifetime)) && has_target(lifetime);
}

/* The signals stay blocked: one that is pending must not cut short what remains to be written. */
void lifetime_close(struct lifetime *lifetime)
{
	if (!lifetime->is_open)
		return;
	launch_cancel(&lifetime->launch);
	FOR_EACH(process, &lifetime->processes)
		close(*process);
	vector_free(&lifetime->processes);
	descriptor_close(&lifetime->signals);
	lifetime->is_open = false;
}
