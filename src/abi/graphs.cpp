// Graphs and events. A graph's launch is a call that computes, and so is in operations.cpp.
#include "abi/boundary.h"

using namespace tadwise;

namespace {

std::string name_of_device(const Device& device) {
  return device.type() == TADWISE_CPU ? "the CPU" : concat("CUDA device ", device.id());
}

Event& event_of(tadwise_event* event, const char* name = "event") {
  return *required(event, name).event;
}

}  // namespace

void tadwise::check_same_device(const DeviceObject& first, const char* first_name,
                                const DeviceObject& second, const char* second_name) {
  if (first.device().type() == second.device().type() &&
      first.device().id() == second.device().id())
    return;
  refuse(first_name, " is of ", name_of_device(first.device()), ", but ", second_name, " is of ",
         name_of_device(second.device()));
}

TADWISE_EXPORT tadwise_status tadwise_graph_begin(tadwise_stream* stream, tadwise_error* error) {
  return guarded("graph_begin", error, [&] {
    refuse_under_capture(stream_of(stream), "another graph cannot be begun");
    const bool began_hold =
        stream_of(stream).device().type() == TADWISE_CUDA && stream->frees.hold();
    try {
      stream_of(stream).begin_graph();
    } catch (...) {
      if (began_hold) stream->frees.let_go();
      throw;
    }
  });
}

TADWISE_EXPORT tadwise_status tadwise_graph_end(tadwise_stream* stream, tadwise_graph** graph,
                                                tadwise_error* error) {
  return guarded("graph_end", error, [&] {
    required(graph, "graph") = nullptr;
    Stream& queue = stream_of(stream);
    std::unique_ptr<ExecutableGraph> recorded;
    try {
      recorded = queue.end_graph();
    } catch (...) {
      stream->frees.let_go();
      throw;
    }
    stream->frees.let_go();
    if (!recorded) refuse("the stream is not recording; call tadwise_graph_begin first");
    *graph = new tadwise_graph{std::move(recorded)};
  });
}

TADWISE_EXPORT void tadwise_graph_destroy(tadwise_graph* graph) { delete graph; }

TADWISE_EXPORT tadwise_status tadwise_event_create(tadwise_handle* handle, tadwise_event** event,
                                                   tadwise_error* error) {
  return guarded("event_create", error, [&] {
    required(event, "event") = nullptr;
    *event = new tadwise_event{required(handle, "handle").device->create_event()};
  });
}

TADWISE_EXPORT tadwise_status tadwise_event_record(tadwise_stream* stream, tadwise_event* event,
                                                   tadwise_error* error) {
  return guarded("event_record", error, [&] {
    check_same_device(event_of(event), "event", stream_of(stream), "stream");
    refuse_under_capture(stream_of(stream), "an event cannot be recorded");
    stream_of(stream).record(event_of(event));
  });
}

TADWISE_EXPORT tadwise_status tadwise_event_query(tadwise_event* event, int32_t* is_done,
                                                  tadwise_error* error) {
  return guarded("event_query", error,
                 [&] { required(is_done, "is_done") = event_of(event).is_done() ? 1 : 0; });
}

TADWISE_EXPORT tadwise_status tadwise_event_synchronize(tadwise_event* event,
                                                        tadwise_error* error) {
  return guarded("event_synchronize", error, [&] { event_of(event).wait(); });
}

TADWISE_EXPORT tadwise_status tadwise_event_elapsed(tadwise_event* start, tadwise_event* end,
                                                    double* seconds, tadwise_error* error) {
  return guarded("event_elapsed", error, [&] {
    Event& first = event_of(start, "start");
    Event& second = event_of(end, "end");
    double& result = required(seconds, "seconds");
    check_same_device(first, "start", second, "end");
    if (!first.was_recorded() || !second.was_recorded())
      refuse(first.was_recorded() ? "end" : "start", " was never recorded");
    first.wait();
    second.wait();
    result = first.seconds_until(second);
  });
}

TADWISE_EXPORT void tadwise_event_destroy(tadwise_event* event) { delete event; }
