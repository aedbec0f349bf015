#include "server.h"

struct token {
	enum {
		DIGIT,
		OPEN,
		CLOSE
	} kind;
	const char *rest;
};

static void advance(struct token *tok)
{
	char next = *tok->rest;

	tok->kind = next == '[' ? OPEN : next == ']' || !next ? CLOSE : DIGIT;
	tok->rest += next != 0;
}

__attribute__((noinline)) int parse_list(struct token *tok, int depth)
{
	int sum = 0;

	for (advance(tok); tok->kind != CLOSE; advance(tok))
		if (tok->kind == DIGIT)
			sum += tok->rest[-1] - '0';
		else
			sum += parse_list(tok, depth + 1);
	return sum;
}

int parse_body(const char *text)
{
	struct token tok = { .rest = text + 1 };

	return parse_list(&tok, 1);
}
