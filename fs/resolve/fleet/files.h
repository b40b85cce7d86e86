/* The two files that the fleet's store has for an ID: its GSYM file, and the facts beside that. */
#pragma once

#include "fs/resolve/resolver.h"

#define GSYM_SUFFIX ".gsym"
#define FACTS_SUFFIX ".gsym.json"

enum { FLEET_KEY_SIZE = 256 };

/* A file's name in the store. */
void fleet_key(const struct resolver *resolver, const char *digits, uint32_t revision,
               const char *suffix, char key[FLEET_KEY_SIZE]);

/* A new reference to downloaded facts, or NULL if they are malformed or another ID's. */
json_t *fleet_read_facts(int descriptor, const char *digits);

/* The checksum of a downloaded GSYM file. */
bool fleet_read_digest(int descriptor, uint64_t *digest, struct error *error);
