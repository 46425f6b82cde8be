// A snapshot for people, and for programs.
#pragma once

#include "inspect/threads/snapshot.h"

GBytes *snapshot_to_text(const struct snapshot *snapshot);
GBytes *snapshot_to_json(const struct snapshot *snapshot);
