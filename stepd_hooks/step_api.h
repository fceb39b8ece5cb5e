/*
 * sbatch, salloc and srun load every SPANK plugin too. So spank_cray.so is small and in C, and only
 * for a batch script does it load cray_stepd.so, which has this interface.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cray_job_record {
  bool running;
  int64_t seconds_left; /* Negative if there is no limit. */
  char system_comment[256];
};

struct cray_step {
  uint32_t job_id;
  uint32_t session;
  uint32_t hook_seconds;
  const char* user;
  const char* cray_conf;
  const char* spool_directory;
  /* These two talk to slurmctld, and may block for long. They are called on other threads. */
  bool (*load_job)(uint32_t job_id, struct cray_job_record* record);
  void (*requeue)(uint32_t job_id);
  void (*log)(uint32_t job_id, const char* message);
};

struct cray_confirmation {
  uint32_t reservation; /* 0 for a job without nodes. */
  char failure[1024];   /* Empty on success. */
  char notice[512];     /* For the job's output, if not empty. */
};

struct cray_stepd_api {
  void (*confirm)(const struct cray_step* step, struct cray_confirmation* result);
  void (*release)(void);
};

const struct cray_stepd_api* cray_stepd(void);

#ifdef __cplusplus
}
#endif
