#include "log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static int printed_level = LOG_WARNING;

void log_set_level(int level) {
  printed_level = level;
}

void log_message(enum log_level level, const char *format, ...) {
  if ((int)level > printed_level) {
    return;
  }

  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);

  dprintf(STDERR_FILENO, "[gorun optimized %d] %s\n", (int)getpid(), text);
}
