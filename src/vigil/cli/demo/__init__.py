"""What `vigil demo` plays against its throwaway server."""
