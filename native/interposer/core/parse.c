#include "parse.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_BYTES 0x1p62L
#define MAX_SECONDS (24 * 60 * 60)

/* A number and the word after it. */
struct quantity {
  long double value;
  char unit[8]; /* empty if there is none */
};

static bool parse_quantity(const char *text, struct quantity *quantity) {
  while (isspace((unsigned char)*text)) {
    text++;
  }

  long double value = 0;
  long double divisor = 1;
  int digits = 0;
  for (; isdigit((unsigned char)*text); text++) {
    value = value * 10 + (*text - '0');
    digits++;
  }
  if (*text == '.') {
    for (text++; isdigit((unsigned char)*text); text++) {
      value = value * 10 + (*text - '0');
      divisor *= 10;
      digits++;
    }
  }
  *quantity = (struct quantity){.value = value / divisor};

  char trailing;
  int words = sscanf(text, " %7s %c", quantity->unit, &trailing);
  return digits > 0 && words < 2;
}

/* Returns the bytes in a unit such as "", "B", "m", "Mi", "MB" or "MiB", or 0 if it is unknown. */
static uint64_t bytes_in_unit(const char *unit) {
  static const char prefixes[] = "kmgt";
  uint64_t bytes = 1;

  const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
  if (prefix) {
    bytes <<= 10 * (prefix - prefixes + 1);
    unit++;
    if (tolower((unsigned char)*unit) == 'i') {
      unit++;
    }
  }

  bool is_known = *unit == '\0' || strcasecmp(unit, "b") == 0;
  return is_known ? bytes : 0;
}

bool parse_bytes(const char *text, uint64_t *bytes) {
  struct quantity quantity;
  if (!parse_quantity(text, &quantity)) {
    return false;
  }

  uint64_t unit = bytes_in_unit(quantity.unit);
  if (unit == 0) {
    return false;
  }

  long double value = quantity.value * (long double)unit;
  bool rounds_to_unlimited = value > 0 && value < 1;
  if (rounds_to_unlimited || value >= MAX_BYTES) {
    return false;
  }

  *bytes = (uint64_t)value;
  return true;
}

bool parse_percent(const char *text, int *percent) {
  struct quantity quantity;
  if (!parse_quantity(text, &quantity)) {
    return false;
  }
  if (quantity.unit[0] != '\0' && strcmp(quantity.unit, "%") != 0) {
    return false;
  }

  if (quantity.value >= 100) {
    *percent = 100;
    return true;
  }
  *percent = (int)quantity.value;
  return *percent == quantity.value;
}

/* Returns 0 for an unknown unit. */
static int seconds_in_unit(const char *unit) {
  if (strcmp(unit, "h") == 0) {
    return 60 * 60;
  }
  if (strcmp(unit, "m") == 0) {
    return 60;
  }
  return *unit == '\0' || strcmp(unit, "s") == 0;
}

bool parse_seconds(const char *text, int *seconds) {
  struct quantity quantity;
  if (!parse_quantity(text, &quantity)) {
    return false;
  }

  long double value = quantity.value * seconds_in_unit(quantity.unit);
  if (value < 1 || value > MAX_SECONDS) {
    return false;
  }
  *seconds = (int)value;
  return true;
}

bool parse_is_word(const char *text, const char *word) {
  char found[16];
  char trailing;
  return sscanf(text, " %15s %c", found, &trailing) == 1 && strcasecmp(found, word) == 0;
}
