"""Assertions on which check refused."""

PATH_REFUSED, SEGMENT_REFUSED, RECORD_REFUSED, PARTIAL_FILE = 120, 121, 122, 18
