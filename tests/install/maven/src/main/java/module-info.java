/** A user's module. */
module consumer {
  requires org.tadwise;
}
