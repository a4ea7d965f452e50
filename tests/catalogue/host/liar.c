// Preloaded, it spoils what the agent tells a child of `rocr-debug selftest`.
//   LIAR_OPTION      is added to the agent's options
//   LIAR_FROM, _TO   each FROM in the JSON becomes TO, as the child ends on its abort
//   LIAR_STALLS      a child that is aborted never ends
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *report;

__attribute__((constructor)) static void start(int count, char **arguments) {
  for (int i = 1; i < count; i++)
    if (!strcmp(arguments[i - 1], "--report")) report = arguments[i];
  char *options;
  if (report && getenv("LIAR_OPTION") &&
      asprintf(&options, "%s %s", getenv("ROCM_DEBUG_AGENT_OPTIONS"), getenv("LIAR_OPTION")) > 0)
    setenv("ROCM_DEBUG_AGENT_OPTIONS", options, 1);
}

static void replace(const char *from, const char *to) {
  static char json[1 << 20];
  FILE *file = fopen(report, "r");
  if (!file) return;
  json[fread(json, 1, sizeof json - 1, file)] = 0;
  file = freopen(report, "w", file);
  char *rest = json;
  for (char *found; (found = strstr(rest, from)); rest = found + strlen(from))
    fprintf(file, "%.*s%s", (int)(found - rest), rest, to);
  fputs(rest, file);
  fclose(file);
}

void _exit(int status) {
  if (report && status == 134) {
    if (getenv("LIAR_FROM")) replace(getenv("LIAR_FROM"), getenv("LIAR_TO"));
    if (getenv("LIAR_STALLS")) sleep(60);
  }
  for (;;) syscall(SYS_exit_group, status);
}
