// Stands in for a program or a library whose objects were not compiled. If the build runs or loads it, as it
// would a code generator, it leaves the file WANTED, so that the next attempt makes the real one.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void ask_for_the_real_one(int argc, char** argv) {
  // CMake has GoogleTest programs list their cases as they are built. No compile depends on the answer.
  if (argc > 1 && !strcmp(argv[1], "--gtest_list_tests")) exit(0);
  FILE* file = fopen(WANTED, "w");
  if (file) fclose(file);
}

int main(void) { return 1; }
