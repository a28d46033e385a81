/* Data that is hard on sums, in rows that are long and short, along memory and across it. */
#pragma once

#include "support/reference.h"

typedef enum Hostility {
  OUTLIER_FIRST,
  OUTLIER_LAST,
  FAR_FROM_ZERO,
  CONSTANT,
  RISING,
  WIDELY_SPREAD,
  EVERY_MAGNITUDE,
  LARGEST,
  HUGE_AND_CANCELLING,
  TINY,
  INFINITY_THEN_NAN,
  NAN_THEN_INFINITY,
  BOTH_INFINITIES,
  kHostilities
} Hostility;

Number largest_of(tadwise_dtype dtype);

/* Fills each row along axis 1 with data of that kind. */
Array* made_hostile(Array* x, Hostility kind);

/* A random shape of rank 3, whose rows lie along axis 1. The classes are short, medium and long
 * rows, each along memory and across it. The long ones are shared between threads or blocks. */
enum { kShapeClasses = 6 };
Shape shape_of_class(int number);
