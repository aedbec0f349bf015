#include "unwind/frame_address.h"

#include "ir/dwarf_expression.h"
#include "unwind/cfi.h"
#include "unwind/frame_table.h"

const struct expr *frame_address_at(struct frame_table *table, struct expr_builder *builder,
				    uint64_t address)
{
	struct dwarf_environment environment = { .builder = builder, .space = SPACE_USER };
	struct cfi_entry entry;
	struct frame_rules rules;

	if (!frame_table_find(table, address, &entry))
		return expr_unavailable(builder, "no call-frame information for this address");
	if (!cfi_rules_at(&entry, address, &rules) || rules.cfa.kind == RULE_UNDEFINED)
		return expr_unavailable(builder, "the call-frame information is damaged");
	environment.arch = entry.section->arch;
	if (rules.cfa.kind == RULE_VALUE_EXPRESSION)
		return dwarf_expression_value(&environment, rules.cfa.program, NULL);
	return expr_offset(builder, dwarf_register(builder, environment.arch, rules.cfa.base),
			   rules.cfa.offset);
}
