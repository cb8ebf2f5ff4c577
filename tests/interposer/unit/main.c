/* `unit` lists the tests, and `unit NAME` runs one. */
#include <string.h>

#include "unit.h"

#define MAX_TESTS 1000

static struct {
  const char *name;
  void (*run)(void);
} tests[MAX_TESTS];

static int test_count;

void unit_register(const char *name, void (*test)(void)) {
  EXPECT_TRUE(test_count < MAX_TESTS);
  tests[test_count].name = name;
  tests[test_count].run = test;
  test_count++;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    for (int i = 0; i < test_count; i++) {
      puts(tests[i].name);
    }
    return 0;
  }

  for (int i = 0; i < test_count; i++) {
    if (strcmp(tests[i].name, argv[1]) == 0) {
      tests[i].run();
      return 0;
    }
  }
  fprintf(stderr, "there is no test %s\n", argv[1]);
  return 1;
}
