#pragma once

#include "thops/config.h"
#include "thops/folds.h"
#include "thops/order_statistics.h"
