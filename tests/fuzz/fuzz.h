/* What libFuzzer calls. Each target parses one input, and leaves the judging to the sanitizers. */
#pragma once

#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
