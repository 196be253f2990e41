"""Bump vendored GPU libraries on evidence. The public interface is the command line."""
