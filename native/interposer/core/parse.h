/* Parsers for the values of environment variables. They ignore the locale, and skip white space such as the CR of an
 * environment file saved on Windows. Each returns false if the text is malformed. */
#ifndef GORUN_PARSE_H
#define GORUN_PARSE_H

#include <stdbool.h>
#include <stdint.h>

/* Parses bytes, or a size such as 4g, 4Gi, 4GB or 1.5g. Every unit is a power of 1024. */
bool parse_bytes(const char *text, uint64_t *bytes);

/* Parses a whole percentage such as 25 or 25%. Anything from 100 up becomes 100. */
bool parse_percent(const char *text, int *percent);

/* Parses a time from a second to a day, such as 90, 90s, 5m or 1h. */
bool parse_seconds(const char *text, int *seconds);

/* Reports whether the text is the given word, in any case. */
bool parse_is_word(const char *text, const char *word);

#endif
