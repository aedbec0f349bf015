/* A till that adds up a day's orders. Its total is too low, and nothing in its output says why. */
#include <stdio.h>
#include <string.h>

enum size {
	SMALL,
	LARGE
};

struct order {
	int number;
	const char *item;
	enum size size;
	int quantity;
};

struct price {
	char item[12];
	int cents;
};

static const struct {
	const char *item;
	int cents;
} menu[] = {
	{ "tea", 250 },
	{ "espresso", 300 },
	{ "chocolate cookie", 200 },
	{ "chocolate cake", 550 },
};

static struct price cache[8];
static int cached;

static int look_up(const char *item)
{
	for (size_t i = 0; i < sizeof(menu) / sizeof(menu[0]); i++)
		if (strcmp(menu[i].item, item) == 0)
			return menu[i].cents;
	return 0;
}

static int price_of(const char *item)
{
	struct price *entry;

	for (entry = cache; entry < cache + cached; entry++)
		if (strncmp(entry->item, item, sizeof(entry->item) - 1) == 0)
			return entry->cents;
	snprintf(entry->item, sizeof(entry->item), "%s", item);
	entry->cents = look_up(item);
	cached++;
	return entry->cents;
}

int charge(const struct order *order)
{
	return (price_of(order->item) + (order->size == LARGE ? 50 : 0)) * order->quantity;
}

int main(void)
{
	static const struct order orders[] = {
		{ 1, "espresso", SMALL, 2 }, { 2, "chocolate cookie", SMALL, 1 },
		{ 3, "tea", LARGE, 1 },	     { 4, "chocolate cake", SMALL, 1 },
		{ 5, "espresso", LARGE, 1 },
	};
	int total = 0;

	for (size_t i = 0; i < sizeof(orders) / sizeof(orders[0]); i++)
		total += charge(&orders[i]);
	printf("the till has %d cents; the receipts say 2000\n", total);
	return 0;
}
