#include <dlfcn.h>

#include "select_cray/slurm/slurm_headers.h"

#include "select_cray/slurm/controller_api.h"

const struct cray_controller_api* load_cray_controller(void) {
  /* The plugin's run path is its own directory. */
  void* library = dlopen("cray_controller.so", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  __typeof__(&cray_controller) entry = library ? dlsym(library, "cray_controller") : NULL;
  if (entry) return entry();
  error("cray: no job will start: %s", dlerror());
  return NULL;
}
