# YAML that parsers disagree on. spellings.json holds the args that kubectl and the API server make of it.
apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: spellings
  annotations:
spec:
  image: example
  queue:
  labels: {unset: }
  args:
    nulls: {empty: , list: [null, ~, Null, {a: null}]}
    times: [12:30, 1:02:03, 2020-01-01, 2020-01-01T10:00:00Z, 2001-12-14 21:59:43.10 -5]
    booleans: [yes, No, ON, oN, y, N, off, "no", True]
    integers: [010, 08, 0o17, 0x1F, 0X1f, -0x1f, 0b11, -0b11, 1_000, 0_7, +1, 9007199254740993]
    fractions: [1.0, 1e3, 1E-7, .5, -.5, 1., 1.10, 1_0.5, -0.0]
    large: [1e20, 1e21, 1e400, 12345678901234567890, 123456789012345678901234567890, -9223372036854775809]
    strings: [=, <<, _1, ._5, 0x, 1.2.3, +, "\u00e9\0", é, 'it''s']
    tags: [!!str 1, !!float 1, !!int "3", !!binary aGk=, ! 12, !other 12]
    keys: {1: a, 1.5: b, yes: c, 0x10: d, 2020-01-01: e, 3.14159265358979: f, 1e3: g, 1e7: h, 1234567.0: i}
    literal: |
      one
      two
    folded: >-
      one
      two
    first: &first {p: 1, q: 2}
    second: &second {p: 3, r: 4}
    mergeAfter: {p: 0, <<: *first}
    mergeBefore: {<<: [*first, *second], q: 9}
