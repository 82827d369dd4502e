#pragma once

// Everything not marked with this is hidden in libthops.so.
#define THOPS_API __attribute__((visibility("default")))
