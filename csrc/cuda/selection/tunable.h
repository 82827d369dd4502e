#pragma once
#include <cstdlib>
inline int tunable(const char* name, int usual) { const char* text = getenv(name); return text ? atoi(text) : usual; }
