package org.tadwise;

import java.util.HashSet;
import java.util.Set;

/** The memory that the calls of one graph use. The library's graph holds only its addresses. */
final class Recording {
  private final Set<Memory> kept = new HashSet<>();
  private Stream latestStream;
  private boolean isReleased;

  /** Keeps memory that the caller is holding, even if it has been closed since. */
  synchronized void keep(Memory memory) {
    if (!isReleased && kept.add(memory))
      memory.resource.acquireAgain();
  }

  /** Notes a launch's stream as a user of all the kept memory, unless the last launch has. */
  synchronized void noteLaunch(Stream stream) {
    if (stream != latestStream)
      kept.forEach(memory -> memory.noteUse(stream));
    latestStream = stream;
  }

  synchronized void release() {
    isReleased = true;
    kept.forEach(memory -> memory.resource.release());
    kept.clear();
  }
}
