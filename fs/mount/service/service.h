/* All that a mount needs, behind one handle. Any thread may call any of this. */
#pragma once

#include "cache/inheritance.h"
#include "discovery/files/caller.h"
#include "fs/resolve/common/front_end.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/common/settings.h"

struct service;

/* Does all that can fail for a mistake in the settings, whose paths must be settled. */
struct service *service_create(const struct service_settings *settings, struct error *error);

/* Creates a second front end, which then starts and ends with the service. */
bool service_add(struct service *service, const struct front_end *second, bool has_forerunner,
                 struct error *error);

/* As owner_start. Call it before any of the functions below but service_destroy. */
bool service_start(struct service *service, const char *name, struct inheritance *inheritance,
                   struct error *error);

/* Stores what a successor will need. It waits for new results until clock_seconds() is `deadline`.
 */
void service_hand_over(struct service *service, double deadline);

/*
 * For an end with no successor: waits for the rescue of a deleted cache, and calls `beat` about
 * every second meanwhile. False if something is lost.
 */
bool service_secure(struct service *service, void (*beat)(void *context), void *context);

/*
 * Ends all work, and stores what it can until clock_seconds() reaches `deadline`. Only if it
 * returns true has every thread ended, so that service_destroy may follow.
 */
bool service_stop(struct service *service, double deadline);
void service_destroy(struct service *service);

/* Lets go of what has expired. Call it every second or so, on the thread that stops the service. */
void service_tidy(struct service *service);

/* Gives a task a thread, which service_stop waits for. False if none can be had. */
bool service_run(struct service *service, void (*run)(void *context), void *context);

/* caller_init, for a caller of this service. */
void service_meet(const struct service *service, struct caller *caller, uint32_t uid, uint32_t gid,
                  pid_t thread);
