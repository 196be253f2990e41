// Preloaded into every program of a recorded build. In a compiler, it starts the launcher in place of main.
// Unlike a wrapper on PATH or in $CC, this also finds a compiler that the build names by its full path.
#define _GNU_SOURCE
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static int is_compiler(const char* path) {
  static const char* const names[] = {"cc", "c++", "gcc", "g++", "clang", "clang++", "nvcc"};
  static const char* const forms[] = {"%s", "amd%s", "*-%s", "%s-[0-9]*", "*-%s-[0-9]*"};
  const char* slash = strrchr(path, '/');
  for (size_t name = 0; name < sizeof names / sizeof *names; name++) {
    for (size_t form = 0; form < sizeof forms / sizeof *forms; form++) {
      char pattern[32];
      snprintf(pattern, sizeof pattern, forms[form], names[name]);
      if (!fnmatch(pattern, slash ? slash + 1 : path, 0)) return 1;
    }
  }
  return 0;
}

// glibc gives a library's constructor the arguments of main. Another C library does not, and compiles as
// usual.
#ifdef __GLIBC__
__attribute__((constructor))
#endif
static void divert(int argc, char** argv) {
  char* launcher = getenv("GPUVENDOR_LAUNCHER");
  if (!launcher || argc < 2 || !is_compiler(argv[0])) return;
  char** words = calloc(argc + 3, sizeof *words);
  words[0] = "/bin/sh";
  words[1] = launcher;
  words[2] = (char*)getauxval(AT_EXECFN);
  memcpy(words + 3, argv + 1, (argc - 1) * sizeof *words);
  execv(words[0], words);
}
