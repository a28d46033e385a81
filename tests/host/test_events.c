/* Events, which mark and time points in a stream's work. */
#include "support/counter.h"
#include "support/driver.h"

static bool is_done(tadwise_event* event) {
  int32_t done = -1;
  OK(tadwise_event_query(event, &done, &error));
  assert_in_range(done, 0, 1);
  return done;
}

static double seconds_between(tadwise_event* start, tadwise_event* end) {
  double seconds = NAN;
  OK(tadwise_event_elapsed(start, end, &seconds, &error));
  return seconds;
}

TEST(events_mark_points_in_a_streams_work) {
  Array* counter = new_counter(100000);
  tadwise_event* events[] = {new_event(handle), new_event(handle), new_event(handle)};
  assert_true(is_done(events[0]));
  OK(tadwise_event_synchronize(events[0], &error));
  for (int at = 0; at < COUNT_OF(events); ++at) {
    OK(increment(stream, counter));
    OK(tadwise_event_record(stream, events[at], &error));
  }
  const double whole = seconds_between(events[0], events[2]);
  assert_true(is_done(events[0]) && is_done(events[1]) && is_done(events[2]));
  const double first_part = seconds_between(events[0], events[1]);
  assert_true(0 < first_part && first_part < whole);
  assert_true(seconds_between(events[1], events[1]) == 0);

  /* Recording it again moves it past the others. */
  OK(increment(stream, counter));
  OK(tadwise_event_record(stream, events[0], &error));
  OK(tadwise_event_synchronize(events[0], &error));
  assert_true(is_done(events[0]));
  assert_true(seconds_between(events[2], events[0]) > 0);
  assert_true(seconds_between(events[0], events[2]) < 0);
}

TEST(an_event_outlives_its_handle_and_its_stream) {
  tadwise_handle* own = NULL;
  tadwise_stream* queue = NULL;
  OK(tadwise_handle_create(device_type, 0, &own, &error));
  OK(tadwise_stream_create(own, &queue, &error));
  tadwise_event* start = new_event(own);
  tadwise_event* end = new_event(own);
  OK(tadwise_event_record(queue, start, &error));
  tadwise_stream_destroy(queue);
  tadwise_handle_destroy(own);
  OK(tadwise_event_synchronize(start, &error));
  OK(tadwise_event_record(stream, end, &error));
  assert_true(seconds_between(start, end) >= 0);
}

TEST(event_calls_refuse_what_is_missing) {
  tadwise_event* recorded = new_event(handle);
  tadwise_event* fresh = new_event(handle);
  tadwise_event* none = NULL;
  double seconds = 0;
  OK(tadwise_event_record(stream, recorded, &error));
  INVALID(tadwise_event_elapsed(fresh, recorded, &seconds, &error), "start was never recorded");
  INVALID(tadwise_event_elapsed(recorded, fresh, &seconds, &error), "end was never recorded");
  INVALID(tadwise_event_elapsed(recorded, NULL, &seconds, &error), "end is NULL");
  INVALID(tadwise_event_elapsed(recorded, recorded, NULL, &error), "seconds is NULL");
  INVALID(tadwise_event_create(NULL, &none, &error), "handle is NULL");
  INVALID(tadwise_event_create(handle, NULL, &error), "event is NULL");
  INVALID(tadwise_event_record(stream, NULL, &error), "event is NULL");
  INVALID(tadwise_event_record(NULL, recorded, &error), "stream is NULL");
  INVALID(tadwise_event_query(recorded, NULL, &error), "is_done is NULL");
  INVALID(tadwise_event_synchronize(NULL, &error), "event is NULL");
  tadwise_event_destroy(NULL);
}

RUN_ON_EVERY_TARGET(ENTRY(events_mark_points_in_a_streams_work),
                    ENTRY(an_event_outlives_its_handle_and_its_stream),
                    ENTRY(event_calls_refuse_what_is_missing))
