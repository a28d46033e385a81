/* Each native method of org.tadwise.Native is one C function. javac writes their declarations. */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>

#include "org_tadwise_Native.h"
#include "tadwise/tadwise.h"

#define METHOD(name, ...) \
  JNICALL Java_org_tadwise_Native_##name(JNIEnv* env, jclass type, ##__VA_ARGS__)
#define P(address) ((void*)(intptr_t)(address))

jlong METHOD(addressOf, jobject direct) {
  return (intptr_t)(*env)->GetDirectBufferAddress(env, direct);
}

/* Returns NULL if there is no memory. The collector does not free the buffer; freeBuffer does. */
jobject METHOD(mallocBuffer, jint bytes) {
  void* data = malloc((size_t)bytes);
  jobject buffer = data == NULL ? NULL : (*env)->NewDirectByteBuffer(env, data, bytes);
  if (buffer == NULL) free(data);
  return buffer;
}

void METHOD(freeBuffer, jlong address) { free(P(address)); }

/* Gives the pages of freed blocks back to the system. */
void METHOD(trimMalloc) { malloc_trim(0); }

jobject METHOD(bufferAt, jlong address, jint bytes) {
  return (*env)->NewDirectByteBuffer(env, P(address), bytes);
}

/* Copies between a tensor and an array of as many elements, which are of the given dtype. */
jint METHOD(copyArray, jlong stream, jlong descriptor, jobject array, jint dtype, jboolean to_array,
            jlong error) {
  static const int64_t kOne = 1;
  tadwise_tensor tensor = *(const tadwise_tensor*)P(descriptor);
  /* A CUDA capture would take an array of rank 0 by value, where it should refuse the copy. */
  if (tensor.ndim == 0) {
    tensor.ndim = 1;
    tensor.shape = tensor.strides = &kOne;
  }
  /* A pinned array may hold up the garbage collector, so the GPU's queued work is waited for first.
   * Reading one element does that, and leaves a bad index for `synchronize` to report. */
  if (tensor.device_type == TADWISE_CUDA) {
    uint64_t element = 0;
    tadwise_tensor first = tensor;
    first.ndim = 1;
    first.shape = first.strides = &kOne;
    const tadwise_tensor unused = {&element, TADWISE_CPU, 0, 1, tensor.dtype, &kOne, NULL, 0};
    const tadwise_status waited = tadwise_copy(P(stream), &first, &unused, P(error));
    if (waited != TADWISE_OK) return waited;
  }
  void* elements = (*env)->GetPrimitiveArrayCritical(env, array, NULL);
  if (elements == NULL) return TADWISE_OUT_OF_MEMORY;
  const tadwise_tensor pinned = {elements, TADWISE_CPU,  0,    tensor.ndim,
                                 dtype,    tensor.shape, NULL, 0};
  const tadwise_status status =
      tadwise_copy(P(stream), to_array ? &tensor : &pinned, to_array ? &pinned : &tensor, P(error));
  (*env)->ReleasePrimitiveArrayCritical(env, array, elements, to_array ? 0 : JNI_ABORT);
  return status;
}

/* With no stream, it first waits for the work that is queued on the device. */
jint METHOD(free, jlong stream, jlong data) { return tadwise_free(P(stream), P(data), NULL); }

jint METHOD(version) { return tadwise_version(); }

jint METHOD(deviceCount, jint kind) { return tadwise_device_count(kind); }

jint METHOD(handleCreate, jint kind, jint id, jlong handle, jlong error) {
  return tadwise_handle_create(kind, id, P(handle), P(error));
}

void METHOD(handleDestroy, jlong handle) { tadwise_handle_destroy(P(handle)); }

jint METHOD(handleSet, jlong handle, jlong key, jlong value, jlong error) {
  return tadwise_handle_set(P(handle), P(key), P(value), P(error));
}

jint METHOD(handleGet, jlong handle, jlong key, jlong value, jlong size, jlong error) {
  return tadwise_handle_get(P(handle), P(key), P(value), size, P(error));
}

jint METHOD(streamCreate, jlong handle, jlong stream, jlong error) {
  return tadwise_stream_create(P(handle), P(stream), P(error));
}

jint METHOD(streamWrap, jlong handle, jlong cuda_stream, jlong stream, jlong error) {
  return tadwise_stream_wrap(P(handle), P(cuda_stream), P(stream), P(error));
}

jlong METHOD(streamNative, jlong stream) { return (intptr_t)tadwise_stream_native(P(stream)); }

jint METHOD(streamSynchronize, jlong stream, jlong error) {
  return tadwise_stream_synchronize(P(stream), P(error));
}

jint METHOD(streamWait, jlong stream, jlong other, jlong error) {
  return tadwise_stream_wait(P(stream), P(other), P(error));
}

void METHOD(streamDestroy, jlong stream) { tadwise_stream_destroy(P(stream)); }

jint METHOD(alloc, jlong stream, jint kind, jlong bytes, jlong data, jlong error) {
  return tadwise_alloc(P(stream), kind, bytes, P(data), P(error));
}

jint METHOD(exprCompile, jlong inputs, jlong outputs, jlong body, jlong expr, jlong error) {
  return tadwise_expr_compile(P(inputs), P(outputs), P(body), P(expr), P(error));
}

void METHOD(exprDestroy, jlong expr) { tadwise_expr_destroy(P(expr)); }

jint METHOD(exprOutputCount, jlong expr) { return tadwise_expr_output_count(P(expr)); }

jint METHOD(exprResultDtypes, jlong expr, jlong inputs, jint input_count, jlong dtypes, jint count,
            jlong error) {
  return tadwise_expr_result_dtypes(P(expr), P(inputs), input_count, P(dtypes), count, P(error));
}

jint METHOD(copy, jlong stream, jlong x, jlong out, jlong error) {
  return tadwise_copy(P(stream), P(x), P(out), P(error));
}

jint METHOD(tile, jlong stream, jlong x, jlong out, jlong error) {
  return tadwise_tile(P(stream), P(x), P(out), P(error));
}

jint METHOD(repeatTads, jlong stream, jlong x, jint axis, jlong counts, jlong out, jlong error) {
  return tadwise_repeat_tads(P(stream), P(x), axis, P(counts), P(out), P(error));
}

jint METHOD(elementApply, jlong stream, jlong expr, jlong inputs, jint input_count, jlong outputs,
            jint output_count, jlong error) {
  return tadwise_element_apply(P(stream), P(expr), P(inputs), input_count, P(outputs), output_count,
                               P(error));
}

jint METHOD(softmaxBias, jlong stream, jlong x, jlong bias, jint axis, jint flags, jlong out,
            jlong error) {
  return tadwise_softmax_bias(P(stream), P(x), P(bias), axis, flags, P(out), P(error));
}

jint METHOD(softmaxGrad, jlong stream, jlong y, jlong dy, jint axis, jint flags, jlong dx,
            jlong error) {
  return tadwise_softmax_grad(P(stream), P(y), P(dy), axis, flags, P(dx), P(error));
}

jint METHOD(softmaxExpr, jlong stream, jlong expr, jlong inputs, jint input_count, jint axis,
            jint flags, jlong out, jlong logsumexp, jlong error) {
  return tadwise_softmax_expr(P(stream), P(expr), P(inputs), input_count, axis, flags, P(out),
                              P(logsumexp), P(error));
}

jint METHOD(reduceSame, jlong stream, jint op, jlong x, jlong axes, jint axis_count, jlong out,
            jlong error) {
  return tadwise_reduce_same(P(stream), op, P(x), P(axes), axis_count, P(out), P(error));
}

jint METHOD(reduceExpr, jlong stream, jlong expr, jlong inputs, jint input_count, jlong axes,
            jint axis_count, jlong ops, jlong outputs, jint output_count, jlong error) {
  return tadwise_reduce_expr(P(stream), P(expr), P(inputs), input_count, P(axes), axis_count,
                             P(ops), P(outputs), output_count, P(error));
}

jint METHOD(apply, jlong stream, jlong expr, jlong inputs, jint input_count, jlong axes,
            jint axis_count, jlong outputs, jint output_count, jlong error) {
  return tadwise_apply(P(stream), P(expr), P(inputs), input_count, P(axes), axis_count, P(outputs),
                       output_count, P(error));
}

jint METHOD(applyResults, jlong expr, jlong inputs, jint input_count, jlong axes, jint axis_count,
            jlong shape, jint ndim, jlong results, jint output_count, jlong error) {
  return tadwise_apply_results(P(expr), P(inputs), input_count, P(axes), axis_count, P(shape), ndim,
                               P(results), output_count, P(error));
}

jint METHOD(elementResults, jlong expr, jlong inputs, jint input_count, jlong results,
            jint output_count, jlong error) {
  return tadwise_element_results(P(expr), P(inputs), input_count, P(results), output_count,
                                 P(error));
}

jint METHOD(reduceResults, jlong expr, jlong inputs, jint input_count, jlong axes, jint axis_count,
            jlong ops, jlong results, jint output_count, jlong error) {
  return tadwise_reduce_results(P(expr), P(inputs), input_count, P(axes), axis_count, P(ops), 0,
                                P(results), output_count, P(error));
}

jint METHOD(applyEach, jlong stream, jlong expr, jlong inputs, jint input_count, jlong axes,
            jint axis_count, jlong outputs, jint output_count, jint item_count, jlong error) {
  return tadwise_apply_each(P(stream), P(expr), P(inputs), input_count, P(axes), axis_count,
                            P(outputs), output_count, item_count, P(error));
}

jint METHOD(topK, jlong stream, jlong expr, jlong inputs, jint input_count, jint axis, jint flags,
            jlong values, jlong indices, jlong error) {
  return tadwise_top_k(P(stream), P(expr), P(inputs), input_count, axis, flags, P(values),
                       P(indices), P(error));
}

jint METHOD(sample, jlong stream, jlong expr, jlong inputs, jint input_count, jint axis,
            jlong top_k, jlong top_p, jlong min_p, jlong seed, jlong tokens, jlong logprobs,
            jlong error) {
  return tadwise_sample(P(stream), P(expr), P(inputs), input_count, axis, P(top_k), P(top_p),
                        P(min_p), P(seed), P(tokens), P(logprobs), P(error));
}

jint METHOD(scatter, jlong stream, jlong expr, jlong inputs, jint input_count, jlong index,
            jint axis, jint op, jint flags, jlong out, jlong error) {
  return tadwise_scatter(P(stream), P(expr), P(inputs), input_count, P(index), axis, op, flags,
                         P(out), P(error));
}

jint METHOD(reduceSegments, jlong stream, jlong expr, jlong inputs, jint input_count, jint axis,
            jlong offsets, jlong ops, jlong outputs, jint output_count, jlong error) {
  return tadwise_reduce_segments(P(stream), P(expr), P(inputs), input_count, axis, P(offsets),
                                 P(ops), P(outputs), output_count, P(error));
}

jint METHOD(graphBegin, jlong stream, jlong error) {
  return tadwise_graph_begin(P(stream), P(error));
}

jint METHOD(graphEnd, jlong stream, jlong graph, jlong error) {
  return tadwise_graph_end(P(stream), P(graph), P(error));
}

jint METHOD(graphLaunch, jlong stream, jlong graph, jlong error) {
  return tadwise_graph_launch(P(stream), P(graph), P(error));
}

void METHOD(graphDestroy, jlong graph) { tadwise_graph_destroy(P(graph)); }

jint METHOD(eventCreate, jlong handle, jlong event, jlong error) {
  return tadwise_event_create(P(handle), P(event), P(error));
}

jint METHOD(eventRecord, jlong stream, jlong event, jlong error) {
  return tadwise_event_record(P(stream), P(event), P(error));
}

jint METHOD(eventQuery, jlong event, jlong is_done, jlong error) {
  return tadwise_event_query(P(event), P(is_done), P(error));
}

jint METHOD(eventSynchronize, jlong event, jlong error) {
  return tadwise_event_synchronize(P(event), P(error));
}

jint METHOD(eventElapsed, jlong start, jlong end, jlong seconds, jlong error) {
  return tadwise_event_elapsed(P(start), P(end), P(seconds), P(error));
}

void METHOD(eventDestroy, jlong event) { tadwise_event_destroy(P(event)); }
