#include "tadwise/tadwise.h"
