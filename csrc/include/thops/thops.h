#pragma once

#include "thops/accelerate.h"
#include "thops/config.h"
#include "thops/counting.h"
#include "thops/filters.h"
#include "thops/folds.h"
#include "thops/fusion.h"
#include "thops/hashing.h"
#include "thops/layout.h"
#include "thops/order_statistics.h"
#include "thops/scans.h"
#include "thops/sorting.h"
#include "thops/tuning.h"
