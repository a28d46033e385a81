package org.tadwise;

import java.util.HashSet;
import java.util.Set;

/** What the calls of one graph use. The library's graph holds only the tensors' addresses. */
final class Recording {
  private final Set<Resource> kept = new HashSet<>();
  private boolean isReleased;

  /** Keeps a resource that the caller is holding, even if it has been closed since. */
  synchronized void keep(Resource resource) {
    if (!isReleased && kept.add(resource))
      resource.acquireAgain();
  }

  synchronized void release() {
    isReleased = true;
    kept.forEach(Resource::release);
    kept.clear();
  }
}
