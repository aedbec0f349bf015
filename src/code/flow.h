/* The order in which a function's instructions can run, with every loop taken once. */
#pragma once

#include "code/code.h"

struct flow_graph;

/* The code must outlive the graph. */
struct flow_graph *flow_graph_create(struct code *code);
void flow_graph_free(struct flow_graph *graph);

/* A number that is lower than that of every instruction that follows this one; 0 if unknown. */
size_t flow_order(struct flow_graph *graph, uint64_t address);

/* Says whether to go on past an instruction. */
typedef bool flow_visitor(void *closure, uint64_t address);

/* Visits, once each, the instructions that can follow the one at `address`. */
void flow_visit(struct flow_graph *graph, uint64_t address, flow_visitor *visit, void *closure);

/* Whether every path from the instruction at `from` comes to the later one at `to`. */
bool flow_leads_to(struct flow_graph *graph, uint64_t from, uint64_t to);

/* Whether some path from the entry comes to the instruction at `to` without that at `avoided`. */
bool flow_bypasses(struct flow_graph *graph, uint64_t avoided, uint64_t to);

/* Where, within the range, the code at its start runs straight into a path that bypassed it. */
bool flow_next_join(struct flow_graph *graph, struct range range, uint64_t *join);

/* Whether only jumps from further on go to `address`; if so, the code from there to the last. */
bool flow_loop_at(struct flow_graph *graph, uint64_t address, struct range *loop);
