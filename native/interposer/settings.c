#include "settings.h"

#include <ctype.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static struct settings parsed = {.log_level = LOG_WARNING};

void say(int level, const char *format, ...) {
  if (level > parsed.log_level) {
    return;
  }
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "[gorun optimized %d] %s\n", (int)getpid(), text);
}

/* Reads digits with an optional fraction, in any locale, and copies the word after them to unit.
 * Blanks, such as the CR of an environment file saved on Windows, are passed over. */
static bool read_quantity(const char *text, long double *value, char unit[8]) {
  int digits = 0;
  long double scale = 1;
  *value = 0;
  while (isspace((unsigned char)*text)) {
    text++;
  }
  for (; isdigit((unsigned char)*text); text++, digits++) {
    *value = *value * 10 + (*text - '0');
  }
  if (*text == '.') {
    for (text++; isdigit((unsigned char)*text); text++, digits++, scale *= 10) {
      *value = *value * 10 + (*text - '0');
    }
  }
  *value /= scale;
  char extra;
  unit[0] = '\0';
  return digits > 0 && sscanf(text, " %7s %c", unit, &extra) < 2;
}

static bool parse_bytes(const char *text, uint64_t *bytes) {
  static const char prefixes[] = "kmgt";
  long double value;
  char unit[8];
  if (!read_quantity(text, &value, unit)) {
    return false;
  }
  const char *rest = unit, *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
  if (prefix) {
    value *= (long double)(1ULL << 10 * (prefix - prefixes + 1));
    rest += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
  }
  /* Less than a byte would be cut to 0, which means unlimited. */
  if ((*rest && strcasecmp(rest, "b")) || value >= 0x1p62L || (value > 0 && value < 1)) {
    return false;
  }
  *bytes = (uint64_t)value;
  return true;
}

static bool parse_percent(const char *text, int *percent) {
  long double value;
  char unit[8];
  if (!read_quantity(text, &value, unit) || (*unit && strcmp(unit, "%"))) {
    return false;
  }
  *percent = value >= 100 ? 0 : (int)value;
  return value >= 100 || value == *percent;
}

/* The variable's value, or null if it is unset or blank. */
static const char *variable(const char *name) {
  const char *text = getenv(name);
  return text && text[strspn(text, " \t\r\n")] ? text : NULL;
}

static void reject(const char *name, const char *expected) {
  say(LOG_ERROR, "%s=\"%.100s\" is not %s; CUDA will not start until it is mended or unset", name, getenv(name),
      expected);
  parsed.malformed = true;
}

/* A device's own value wins, unless it is 0, which HAMi too takes as "not set". */
static bool read_limits(const char *suffix, struct limits *limits) {
  char name[64];
  const char *text;
  bool any = false;
  uint64_t bytes;
  snprintf(name, sizeof name, "CUDA_DEVICE_MEMORY_LIMIT%s", suffix);
  if ((text = variable(name))) {
    if (!parse_bytes(text, &bytes)) {
      reject(name, "a size such as 4096m or 1.5g");
    } else if (bytes) {
      limits->memory = bytes;
    }
    any = true;
  }
  int percent;
  snprintf(name, sizeof name, "CUDA_DEVICE_SM_LIMIT%s", suffix);
  if ((text = variable(name))) {
    if (!parse_percent(text, &percent)) {
      reject(name, "a whole percentage such as 25");
    } else if (atoi(text)) {
      limits->compute = percent;
    }
    any = true;
  }
  return any;
}

static bool compute_is_disabled(void) {
  const char *name = "GPU_CORE_UTILIZATION_POLICY", *text = variable(name);
  char word[16], extra;
  if (!text) {
    return false;
  }
  if (sscanf(text, " %15s %c", word, &extra) == 1) {
    if (!strcasecmp(word, "disable")) {
      return true;
    }
    if (!strcasecmp(word, "force") || !strcasecmp(word, "default")) {
      return false;
    }
  }
  reject(name, "force, disable or default");
  return false;
}

static void read_path(char path[4096], const char *name, const char *fallback, const char *suffix) {
  const char *text = variable(name) ? variable(name) : fallback;
  if (text && snprintf(path, 4096, "%s%s", text, suffix) >= 4096) {
    reject(name, "short enough for a path");
  }
}

static void parse(void) {
  const char *level = variable("LIBCUDA_LOG_LEVEL");
  if (level && atoi(level) >= 0) {
    parsed.log_level = atoi(level);
  }
  bool no_compute = compute_is_disabled();
  read_limits("", &parsed.general);
  if (no_compute) {
    parsed.general.compute = 0;
  }
  parsed.limits_memory = parsed.general.memory;
  parsed.limits_compute = parsed.general.compute;
  for (int i = 0; i < NUMBERED_DEVICES; i++) {
    char suffix[16];
    snprintf(suffix, sizeof suffix, "_%d", i);
    parsed.numbered[i] = parsed.general;
    parsed.has_numbered |= read_limits(suffix, &parsed.numbered[i]);
    if (no_compute) {
      parsed.numbered[i].compute = 0;
    }
    parsed.limits_memory |= parsed.numbered[i].memory != 0;
    parsed.limits_compute |= parsed.numbered[i].compute != 0;
  }
  /* Our format is not HAMi's, so the region is a file beside the one that the variable names. */
  read_path(parsed.region_path, "CUDA_DEVICE_MEMORY_SHARED_CACHE", "/tmp/cudevshr.cache", ".gorun");
  read_path(parsed.clock_path, "GORUN_GPU_CLOCK_DIR", NULL, "/gpu-clock.gorun");
}

const struct settings *settings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, parse);
  return &parsed;
}
