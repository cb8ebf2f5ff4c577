/* Messages to standard error. */
#ifndef GORUN_LOG_H
#define GORUN_LOG_H

/* The values of LIBCUDA_LOG_LEVEL, as HAMi numbers them. */
enum log_level {
  LOG_ERROR = 0,
  LOG_WARNING = 2,
  LOG_INFO = 3,
  LOG_DEBUG = 4,
};

/* Sets the most detailed level that is printed. It is called once, while the configuration is read. */
void log_set_level(int level);

/* Prints one line, with the library's name and the PID in front. */
__attribute__((format(printf, 2, 3))) void log_message(enum log_level level, const char *format, ...);

#endif
