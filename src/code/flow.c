#include "code/flow.h"

#include "base/memory.h"
#include "code/listing.h"

#define NO_NODE SIZE_MAX

/* A node is a line's index. One more stands for wherever an indirect jump may go. */
struct flow_graph {
	struct code *code;
	size_t anywhere;
	VECTOR(size_t) orphans; /* where code starts that no direct branch reaches */
	size_t *order;
	size_t *visited, visit_count; /* the last visit that reached each node */
};

static size_t node_at(struct flow_graph *graph, uint64_t address)
{
	struct line *line = code_line_covering(graph->code, address);

	return line ? (size_t)(line - graph->code->lines.items) : NO_NODE;
}

static size_t successor_count(const struct flow_graph *graph, size_t node)
{
	return node == graph->anywhere ? graph->orphans.count : 2;
}

/* May be NO_NODE. */
static size_t successor(struct flow_graph *graph, size_t node, size_t index)
{
	struct line *line;

	if (node == graph->anywhere)
		return graph->orphans.items[index];
	line = &graph->code->lines.items[node];
	if (index == 1)
		return instruction_runs_on(&line->instruction) && code_line_after(graph->code, line)
			       ? node + 1
			       : NO_NODE;
	if (line->instruction.flow == FLOW_INDIRECT_JUMP)
		return graph->anywhere;
	return line->instruction.flow == FLOW_JUMP ? node_at(graph, line->instruction.target)
						   : NO_NODE;
}

struct pending_node {
	size_t node, next;
};

/* Numbers nodes downwards as a depth-first search leaves them, so only loops' edges lead down. */
static void number_from(struct flow_graph *graph, size_t root, size_t *number)
{
	AUTO_VECTOR VECTOR(struct pending_node) path = { 0 };

	for (size_t found = root; found != NO_NODE || path.count;) {
		struct pending_node *top;

		if (found != NO_NODE && !graph->order[found]) {
			graph->order[found] = SIZE_MAX;
			VECTOR_PUSH(&path, (struct pending_node){ found, 0 });
		}
		found = NO_NODE;
		top = path.count ? &path.items[path.count - 1] : NULL;
		if (top && top->next < successor_count(graph, top->node))
			found = successor(graph, top->node, top->next++);
		else if (top)
			graph->order[path.items[--path.count].node] = (*number)--;
	}
}

static bool is_orphan(struct code *code, struct line *line)
{
	struct line *before = code_line_before(code, line);

	return !line->is_reached && !line->instruction.is_padding &&
	       (!before || before->instruction.is_padding ||
		!instruction_runs_on(&before->instruction));
}

struct flow_graph *flow_graph_create(struct code *code)
{
	struct flow_graph *graph = NEW(struct flow_graph);
	size_t number;

	code_list(code);
	graph->code = code;
	graph->anywhere = code->lines.count;
	number = graph->anywhere + 1;
	graph->order = memory_allocate(number, sizeof(size_t));
	graph->visited = memory_allocate(number, sizeof(size_t));
	FOR_EACH(line, &code->lines)
		if (is_orphan(code, line))
			VECTOR_PUSH(&graph->orphans, (size_t)(line - code->lines.items));
	number_from(graph, node_at(graph, code->entry), &number);
	return graph;
}

void flow_graph_free(struct flow_graph *graph)
{
	if (!graph)
		return;
	vector_free(&graph->orphans);
	free(graph->order);
	free(graph->visited);
	free(graph);
}

size_t flow_order(struct flow_graph *graph, uint64_t address)
{
	size_t node = node_at(graph, address);

	return node == NO_NODE ? 0 : graph->order[node];
}

void flow_visit(struct flow_graph *graph, uint64_t address, flow_visitor *visit, void *closure)
{
	AUTO_VECTOR VECTOR(size_t) pending = { 0 };

	graph->visit_count++;
	if (flow_order(graph, address))
		VECTOR_PUSH(&pending, node_at(graph, address));
	while (pending.count) {
		size_t node = pending.items[--pending.count];

		for (size_t i = 0; i < successor_count(graph, node); i++) {
			size_t next = successor(graph, node, i);

			if (next == NO_NODE || graph->order[next] <= graph->order[node] ||
			    graph->visited[next] == graph->visit_count)
				continue;
			graph->visited[next] = graph->visit_count;
			if (next == graph->anywhere ||
			    visit(closure, graph->code->lines.items[next].instruction.address))
				VECTOR_PUSH(&pending, next);
		}
	}
}

struct path_search {
	struct flow_graph *graph;
	uint64_t stop, goal;
	bool is_found;
};

/* Finds an instruction from which a path cannot come to the goal any more. */
static bool find_way_past(void *closure, uint64_t address)
{
	struct path_search *search = closure;
	struct flow_graph *graph = search->graph;
	size_t node = node_at(graph, address), ways = 0;

	if (address == search->goal)
		return false;
	for (size_t i = 0; i < successor_count(graph, node); i++) {
		size_t next = successor(graph, node, i);

		ways += next != NO_NODE;
		search->is_found |=
			next != NO_NODE && graph->order[next] > flow_order(graph, search->goal);
	}
	search->is_found |= !ways;
	return !search->is_found;
}

bool flow_leads_to(struct flow_graph *graph, uint64_t from, uint64_t to)
{
	struct path_search search = { graph, .goal = to };

	if (!flow_order(graph, from) || flow_order(graph, from) >= flow_order(graph, to))
		return false;
	if (find_way_past(&search, from))
		flow_visit(graph, from, find_way_past, &search);
	return !search.is_found;
}

static bool find_goal(void *closure, uint64_t address)
{
	struct path_search *search = closure;

	search->is_found |= address == search->goal;
	return address != search->stop && !search->is_found;
}

bool flow_bypasses(struct flow_graph *graph, uint64_t avoided, uint64_t to)
{
	struct path_search search = { graph, avoided, to, false };

	if (find_goal(&search, graph->code->entry))
		flow_visit(graph, graph->code->entry, find_goal, &search);
	return search.is_found;
}

bool flow_next_join(struct flow_graph *graph, struct range range, uint64_t *join)
{
	struct line *line = code_line_covering(graph->code, range.start);

	while (line && line->instruction.flow == FLOW_NEXT &&
	       (line = code_line_after(graph->code, line)) &&
	       line->instruction.address < range.end) {
		if (line->is_target &&
		    flow_bypasses(graph, range.start, line->instruction.address)) {
			*join = line->instruction.address;
			return true;
		}
	}
	return false;
}

bool flow_loop_at(struct flow_graph *graph, uint64_t address, struct range *loop)
{
	struct line *head = code_line_covering(graph->code, address);

	*loop = (struct range){ address, address };
	if (!head || !head->is_target)
		return false;
	FOR_EACH(line, &graph->code->lines) {
		if (line->instruction.flow != FLOW_JUMP || line->instruction.target != address)
			continue;
		if (line < head)
			return false;
		loop->end = instruction_end(&line->instruction);
	}
	return loop->end > address;
}
