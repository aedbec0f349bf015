#include "live/attach/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "live/attach/background.h"
#include "live/target/process.h"

enum {
	REPORTED_EVENTS =
		PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC,
	STOPS_BETWEEN_POLLS = 64,
};

/* The one message that the follower sends, once it holds the targets or has failed to. */
struct outcome {
	int32_t pid;
	int code; /* an errno value, or 0 */
};

/* What the follower's process works with. */
struct family {
	struct links no_links;
	struct notifier *notifier;
	struct pids roots;
	int socket;
	struct table members; /* by pid, the links that were made here */
	struct closer closer;
	bool has_warned;
};

static long request(enum __ptrace_request kind, int32_t tid, long data)
{
	return ptrace(kind, tid, NULL, data);
}

static struct links *add_member(struct family *family, int32_t pid)
{
	struct links *links = NEW(struct links);

	*links = family->no_links;
	*table_slot_number(&family->members, (uint32_t)pid) = links;
	return links;
}

static void warn(struct family *family, int32_t pid, struct error *error)
{
	if (error && !family->has_warned)
		notice(family->notifier, NOTICE_WARNING,
		       "process %" PRId32 " is not traced in full, and later ones may not be: %s",
		       pid, error->message);
	family->has_warned |= error != NULL;
	error_free(error);
}

static void attach(struct family *family, int32_t pid)
{
	warn(family, pid, links_attach(add_member(family, pid), pid));
}

static void detach(struct family *family, int32_t pid)
{
	uint64_t key = (uint32_t)pid;
	struct links *links = table_remove(&family->members, &key, sizeof(key));

	if (links)
		links_abandon(links, pid, &family->closer);
	free(links);
}

/* Whether the thread is ours. One that a seized thread started is so already. */
static bool seize_thread(int32_t tid, bool *is_new)
{
	siginfo_t ignored;

	if (request(PTRACE_SEIZE, tid, REPORTED_EVENTS) == 0)
		return *is_new = true;
	return waitid(P_PID, (id_t)tid, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* False if the process lives, and is not ours to trace. Seizing does not stop it. */
static bool seize(int32_t pid)
{
	bool has_thread = false;

	/* A thread that is not seized yet may start another meanwhile. */
	for (bool has_new = true; has_new;) {
		AUTO_VECTOR struct pids tids = { 0 };

		has_new = false;
		process_list_threads(pid, &tids);
		FOR_EACH(tid, &tids)
			has_thread |= seize_thread(*tid, &has_new);
	}
	return has_thread || !process_living_thread(pid);
}

static struct error *refusal(int32_t pid)
{
	return error_hint(error_failure("cannot follow the children of process %" PRId32, pid),
			  "-f needs ptrace: root or the capability CAP_SYS_PTRACE, and no debugger "
			  "on the process");
}

/* Takes in the children that were born before their parent was seized. */
static void adopt_children(struct family *family, int32_t parent)
{
	AUTO_VECTOR struct pids pending = { 0 };

	process_list_children(parent, &pending);
	while (pending.count) {
		int32_t pid = pending.items[--pending.count];

		if (pid == getppid() || table_get_number(&family->members, (uint32_t)pid))
			continue;
		if (!seize(pid))
			warn(family, pid, refusal(pid));
		attach(family, pid);
		process_list_children(pid, &pending);
	}
}

static struct outcome seize_roots(struct family *family)
{
	FOR_EACH(pid, &family->roots) {
		if (!seize(*pid))
			return (struct outcome){ *pid, EPERM };
		add_member(family, *pid);
	}
	FOR_EACH(pid, &family->roots)
		adopt_children(family, *pid);
	return (struct outcome){ 0 };
}

/* When another thread than the first runs a program, it takes that one's id and place. */
static void take_exec(struct family *family, int32_t pid)
{
	unsigned long former = (unsigned long)pid;

	waitpid(pid, NULL, WNOHANG | __WALL); /* only then does the kernel take requests again */
	ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former);
	if (former != (unsigned long)pid)
		warn(family, pid,
		     links_move_anchor(table_get_number(&family->members, (uint32_t)pid),
				       (struct anchor){ pid, pid }));
}

static void take_stop(struct family *family, int32_t tid, int status)
{
	int event = status >> 8, signal = status & 0xff;

	if (!table_get_number(&family->members, (uint32_t)tid) &&
	    (tgkill(tid, tid, 0) == 0 || errno == EPERM))
		attach(family, tid);
	if (event == PTRACE_EVENT_EXEC)
		take_exec(family, tid);
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		request(PTRACE_LISTEN, tid, 0); /* job control stopped it, and it stays so */
	else
		request(PTRACE_CONT, tid, event ? 0 : signal);
}

/* 1 if something had happened, 0 if nothing has, and -1 if no process is left. */
static int take_change(struct family *family)
{
	siginfo_t change = { 0 };

	/* A signal whose report was not consumed is still delivered if we die now. */
	if (waitid(P_ALL, 0, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
		return -1;
	if (!change.si_pid)
		return 0;
	if (change.si_code == CLD_TRAPPED) {
		take_stop(family, change.si_pid, change.si_status);
	} else {
		detach(family, change.si_pid);
		waitpid(change.si_pid, NULL, WNOHANG | __WALL);
	}
	return 1;
}

/* The processes are this thread's, so its end releases them, before any slow removal of probes. */
static void *follow(void *argument)
{
	struct family *family = argument;
	struct pollfd watched[] = { { family->socket, POLLIN, 0 }, { -1, POLLIN, 0 } };
	struct signalfd_siginfo ignored;
	struct outcome outcome;
	sigset_t changes;
	int result = 1;

	sigemptyset(&changes);
	sigaddset(&changes, SIGCHLD);
	watched[1].fd = signalfd(-1, &changes, SFD_NONBLOCK);
	outcome = watched[1].fd < 0 ? (struct outcome){ .code = errno } : seize_roots(family);
	send(family->socket, &outcome, sizeof(outcome), MSG_NOSIGNAL);
	while (!outcome.code && result >= 0) {
		poll(watched, ARRAY_LENGTH(watched), result ? 0 : -1);
		if (watched[0].revents)
			break;
		while (read(watched[1].fd, &ignored, sizeof(ignored)) > 0)
			continue;
		result = 1;
		for (int i = 0; i < STOPS_BETWEEN_POLLS && result > 0; i++)
			result = take_change(family);
	}
	return NULL;
}

static _Noreturn void run_follower(struct family *family)
{
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	signal(SIGCHLD, SIG_DFL);
	family->no_links.notifier = NULL; /* all that it could say was said for the targets */
	if (background_start(follow, family, &thread))
		pthread_join(thread, NULL);
	shutdown(family->socket, SHUT_WR);
	TABLE_FOR_EACH(entry, &family->members)
		links_abandon(entry->value, (int32_t) * (const uint64_t *)table_entry_key(entry),
			      &family->closer);
	closer_finish(&family->closer);
	_exit(0);
}

struct error *follower_start(struct follower *follower, const struct links *links,
			     const struct target *target, struct lifetime *lifetime)
{
	struct outcome outcome = { .code = EAGAIN };
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_system(errno, "cannot follow children");
	pid = fork();
	if (pid == 0) {
		struct family family = { *links, links->notifier, .socket = ends[1],
					 .closer = CLOSER_INITIALIZER };

		close(ends[0]);
		FOR_EACH(root, &target->pids)
			VECTOR_PUSH(&family.roots, *root);
		if (lifetime->launch.pid) {
			VECTOR_PUSH(&family.roots, lifetime->launch.pid);
			close(lifetime->launch.gate);
		}
		run_follower(&family);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return error_system(outcome.code, "cannot follow children");
	}
	*follower = (struct follower){ pid, ends[0] };
	TEMP_FAILURE_RETRY(recv(follower->socket, &outcome, sizeof(outcome), MSG_WAITALL));
	if (outcome.pid)
		return refusal(outcome.pid);
	if (outcome.code)
		return error_system(outcome.code, "cannot follow children");
	VECTOR_PUSH(&lifetime->processes, fcntl(follower->socket, F_DUPFD_CLOEXEC, 0));
	return NULL;
}

void follower_stop(struct follower *follower)
{
	if (follower->pid)
		shutdown(follower->socket, SHUT_WR);
}

void follower_close(struct follower *follower)
{
	if (!follower->pid)
		return;
	follower_stop(follower);
	TEMP_FAILURE_RETRY(waitpid(follower->pid, NULL, 0));
	close(follower->socket);
	follower->pid = 0;
}
