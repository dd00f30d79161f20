# Schemas of one field, each with values that the server and Windlass must judge alike. Those under `open` may be left
# undecided. `rules` is short for x-kubernetes-validations, and `since` leaves a row out on an older Kubernetes 1.x.

# Patterns.
- {schema: {type: string, pattern: '^[0-9]+d$'}, values: [7d, a week, "7d\n", ""]}
- {schema: {type: string, pattern: '^\d\s\w$'}, values: [1 a, ٣ a, "1\u00a0a", "1\va", 1 é]}
- {schema: {type: string, pattern: '^\D\S\W$'}, values: ["٣\u00a0é", aaa, 1a-]}
- {schema: {type: string, pattern: '\bx\b'}, values: [éxé, ax, x]}
- {schema: {type: string, pattern: '^[a&&b~~[]+$'}, values: ['&', '~[a', c]}
- {schema: {type: string, pattern: '^[+--\w-.]$'}, values: [',', '-', ., a, /]}
- {schema: {type: string, pattern: '^[]a][^]b]$'}, values: [']a', 'a]', ab]}
- {schema: {type: string, pattern: '^a{,2}{x}\<b{2}$'}, values: ['a{,2}{x}<bb', aa]}
- {schema: {type: string, pattern: '^\Qa.b\E+\101\x42\/$'}, values: [a.bbAB/, axbAB/]}
- {schema: {type: string, pattern: '^(?i)(?P<n>k)[[:digit:]]\pL\p{^Greek}$'}, values: [K1éa, k1éα, kaaa]}
- {schema: {type: string, pattern: '^[\p{L}\p{Z}\p{N}_.:/=+@-]{1,256}$'}, values: ['a,b', a b, é ٣, 日本, 日€, '']}
- {schema: {type: string, pattern: '^\pL{1,1000}[^\pN]\PL$'}, values: [aa1, éé€, é٣1, aaé]}
- {schema: {type: string, pattern: '^(?i)\p{Lu}{1,500}$'}, values: [aB, éÉ, 日, '1']}
- {schema: {type: string, pattern: '(?m)^b.$'}, values: ["a\nb\r", "b\n", ab.]}

# Formats.
- {schema: {type: string, format: date}, values: ['2024-02-29', '2023-02-29', '2024-2-1', soon]}
- schema: {type: string, format: date-time}
  values: ['2024-01-01T10:00:00Z', '2024-01-01T10:00:00.5+02:00', '2024-01-01 10:00:00Z', '2024-01-01T24:00:00Z', '2024-01-01T10:00:00']
  open: ['2024-01-01t10:00:00z']
- {schema: {type: string, format: duration}, values: [1h30m, '0', 3 days, 2w, -1.5s, '5', soon, 5y, ''], open: [about 5m]}
- {schema: {type: string, format: uri}, values: ['https://a.test:8/b?c=d', /a, a.test/b, ''], open: ['mailto:a', 'http://a b', '*']}
- {schema: {type: string, format: email}, values: [a@b.test, a, '@b', a@], open: [A <a@b>, a b@c]}
- {schema: {type: string, format: hostname}, values: [a, a-b.c1.test, a_b, -a, a..b, a., 'a:1', ''], open: [a-b-c, a+b, é.test, 1.2.3.4]}
- {schema: {type: string, format: ipv4}, values: [10.0.0.1, 10.0.0.256, '10.0.1', '::1', '::ffff:1.2.3.4'], open: [010.0.0.1]}
- {schema: {type: string, format: ipv6}, values: ['::1', 'fe80::00a', 10.0.0.1, 'fe80::1%eth0', ':::'], open: ['::00001']}
- {schema: {type: string, format: cidr}, values: [10.0.0.1/8, '::/128', 10.0.0.0/33, 10.0.0.0, 10.0.0.0/+8], open: [10.0.0.0/08]}
- {schema: {type: string, format: mac}, values: ['0a:1B:2c:3d:4e:5f', '0a:1b', 'zz:1b:2c:3d:4e:5f'], open: [0a1b.2c3d.4e5f]}
- {schema: {type: string, format: uuid}, values: [123e4567-e89b-12d3-A456-426614174000, 123e4567e89b12d3a456426614174000, 123e]}
- {schema: {type: string, format: uuid4}, values: [123e4567-e89b-42d3-A456-426614174000, 123e4567-e89b-42d3-c456-426614174000]}
- {schema: {type: string, format: byte}, values: [YQ==, YWJj, YQ, a b=], open: ['', "YQ==\n"]}
- {schema: {type: string, format: hexcolor}, values: ['#fff', A0b1c2, '#ffff']}
- {schema: {type: string, format: bsonobjectid}, values: [507f1f77bcf86cd799439011, 507f]}
- {schema: {type: string, format: ssn}, values: [123-45-6789, '12'], open: ['123456789']}
- {schema: {type: string, format: isbn}, values: [a], open: ['0321751043', '0321751044']}
- {schema: {type: string, format: creditcard}, values: ['41'], open: ['4111111111111111']}
- {schema: {type: string, format: rgbcolor}, values: [red], open: ['rgb(1,2,3)']}
- {schema: {type: string, format: k8s-short-name}, values: [a], open: [A]}
- {schema: {type: string, format: url}, values: [no url]}
- {schema: {type: integer, format: int32}, values: [1], open: [3000000000]}

# Other constraints.
- {schema: {type: string, minLength: 1, maxLength: 2}, values: ['', éé, abc, null, 1]}
- {schema: {type: string, enum: [a, b], nullable: true}, values: [a, c], open: [null]}
- {schema: {type: number, enum: [1, 2.5]}, values: [1, 2.5, 3], open: [1.5]}
- {schema: {type: integer, minimum: 1, maximum: 9, exclusiveMaximum: true, multipleOf: 3}, values: [0, 3, 4, 9, 1.5]}
- {schema: {type: number, minimum: 0.5, exclusiveMinimum: true, maximum: 2.5}, values: [0.5, 0.6, 2, 2.6, 3, 0]}
- {schema: {type: number, minimum: 0.5}, values: [0.4, 1], open: [0]}
- {schema: {type: number, multipleOf: 0.1}, values: [0.5, 0.55], open: [0.3, 1]}
- {schema: {type: array, minItems: 1, maxItems: 2, items: {type: integer, minimum: 1}}, values: [[], [1], [0], [0, 1], [1, 2, 3], [null]]}
- {schema: {type: array, items: {type: string, default: a, enum: [a]}}, values: [[null], [b]]}
- schema: {type: object, minProperties: 1, maxProperties: 2, additionalProperties: {type: string, pattern: a}}
  values: [{}, {k: a}, {k: b}, {k: b, l: a}, {k: a, l: a, m: a}, {k: null}]
- schema: {type: object, required: [a, b], properties: {a: {type: string}, b: {type: string, default: x}, c: {type: integer}}}
  values: [{}, {a: x}, {a: null}, {c: 1}, {c: 2}, {a: x, b: null}]
- {schema: {type: array, x-kubernetes-list-type: set, items: {type: string, pattern: '[ab]'}}, values: [[a, b], [a, a], [c], [c, a]]}
- schema:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [k, p]
    items: {type: object, required: [k], properties: {k: {type: string}, p: {type: string, default: TCP}, v: {type: integer, minimum: 1}}}
  values: [[{k: a}, {k: a, p: UDP}], [{k: a}, {k: a, p: TCP}], [{k: a, v: 0}], [{k: b}, {k: a, v: 0}], [{k: b, v: 0}]]
- schema:
    type: object
    properties: {a: {type: string}, b: {type: string}, c: {type: integer}}
    oneOf: [{required: [a]}, {required: [b]}]
    not: {required: [c], properties: {c: {minimum: 5}}}
  values: [{}, {a: x}, {a: x, b: x}, {a: x, b: null}, {b: x, c: 1}, {b: x, c: 5}]
- schema: {type: object, properties: {a: {type: string}, b: {type: integer}}, allOf: [{properties: {a: {pattern: x}}}, {required: [b]}]}
  values: [{a: x, b: 1}, {a: z, b: 1}, {a: z, b: 2}, {a: x}]
- {schema: {type: string, anyOf: [{format: ipv4}, {format: ipv6}]}, values: [1.2.3.4, '::1', a], open: [01.2.3.4]}
- {schema: {type: string, not: {format: email}}, values: [a, a@b.test], open: [a b@c]}
- {schema: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '%$'}, values: [1, 5%, a, true]}
- schema: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  values: [{apiVersion: v1, kind: A, b: c}]

# Rules on single values.
- {schema: {type: string, rules: ["self.endsWith('d') && !self.startsWith('0') || self.contains('é')"]}, values: [7d, 0d, é, a]}
- {schema: {type: string, rules: ["size(self) == 2 && self.indexOf('b') == 1 && self.charAt(0) != 'x'"]}, values: [éb, ba, xb, abc]}
- {schema: {type: string, rules: ["self.matches('^\\\\w+$') && self.find('[0-9]+') != '13'"]}, values: [a1, é, a13]}
- {schema: {type: string, rules: ["self.trim().lowerAscii().replace('-', '').split('.')[1] == 'bÉ'"]}, values: [' A.B-É ', a.bé, a]}
- {schema: {type: string, rules: ["self.substring(1).upperAscii() + '!' in ['B!', 'C!']"]}, values: [éb, ad], open: ['']}
- {schema: {type: string, rules: ["int(self) % 2 == 0 && string(int(self)) == self"]}, values: ['2', '3', '02', a]}
- {schema: {type: string, rules: ["duration(self) >= duration('1m30s')"]}, values: [90s, 1.4m, 1d, '']}
- {schema: {type: string, format: duration, rules: ["self <= duration('36h') && self.getMinutes() != 5"]}, values: [1d, 2 days, 300s]}
- schema: {type: string, format: date-time, rules: ["self + duration('1h') > timestamp('2024-01-01T00:00:00Z')"]}
  values: ['2023-12-31T23:30:00Z', '2024-01-01T00:30:00+02:00']
- {schema: {type: string, format: date, rules: ["self < timestamp('2024-01-01T00:00:00Z')"]}, values: ['2023-12-31', '2024-01-01']}
- {schema: {type: string, format: byte, rules: ["size(self) == 1"]}, values: [YQ==, YWJj], open: [/w==]}
- {schema: {type: number, rules: ["self / 2.0 > 0.4 && self < 3 && type(self) == double"]}, values: [1, 0.5, 3]}
- {schema: {type: integer, rules: ["10 / self > 2 || self < -3"]}, values: [3, 4, 0, -4]}
- schema: {x-kubernetes-int-or-string: true, rules: ["type(self) == int ? self < 5 : self == '100%'"]}
  values: [4, 5, 100%, '4']
- {schema: {x-kubernetes-int-or-string: true, rules: ["self == 1 || self == 'a'"]}, values: [1, a, 2, '1']}
- {schema: {type: string, rules: ["isURL(self)"]}, values: ['https://a.test', a.test]}
- {schema: {type: string, rules: ["isIP(self) || isCIDR(self)"]}, since: 31, values: [1.2.3.4, '::/0', 01.2.3.4, a], open: ['::ffff:1.2.3.4']}
- schema: {type: string, rules: ["isQuantity(self) && quantity(self).isLessThan(quantity('1Gi'))"]}
  values: [1G, 1024Mi, 0.5Gi, 500m, lots, '']
  open: ['1e3']
- {schema: {type: string, rules: ["url(self).getScheme() == 'https'"]}, open: ['https://a', 'http://a']}
- {schema: {type: string, rules: ["self == 'a' || url(self).getScheme() == 'b'", "self != 'c' && !isURL(self)"]}, values: [a, c]}

# Rules on maps and lists.
- schema:
    type: object
    properties: {min: {type: integer, default: 1}, max: {type: integer}, note: {type: string, nullable: true}}
    rules: ["self.min <= self.max", "!has(self.note)"]
  values: [{max: 1}, {max: 0}, {}, {min: 3, max: 2}, {max: 1, note: null}, {max: 1, note: a}]
- schema:
    type: object
    properties: {a-b: {type: integer}, namespace: {type: integer}, c.d/e__f: {type: integer}}
    rules: ["!has(self.a__dash__b) || self.__namespace__ > 0", "!has(self.c__dot__d__slash__e__underscores__f)"]
  values: [{}, {a-b: 1}, {a-b: 1, namespace: 1}, {c.d/e__f: 1}]
- schema:
    type: object
    properties: {a: {type: object, properties: {b: {type: integer}}}}
    rules: ["self.?a.b.orValue(1) > 0", "self.a.b != 2 || true", "has(self.a.b) || !self.?a.hasValue()"]
  values: [{}, {a: {}}, {a: {b: 0}}, {a: {b: 2}}]
- schema: {type: object, additionalProperties: {type: string}, rules: ["self.all(k, self[k] != k) && !('a-b' in self) && size(self) < 3"]}
  values: [{}, {a: a}, {a-b: c}, {a__dash__b: c}, {a: b, b: c, c: d}]
- {schema: {type: object, additionalProperties: {type: string}, rules: ["self == {'a': 'b'}"]}, values: [{a: b}, {a: c}, {}]}
- schema: {type: object, additionalProperties: {type: string}, rules: ["self.map(k, k)[0] != 'z'"]}
  values: [{z: b}, {a: b}]
  open: [{a: b, c: d}]
- schema: {type: object, additionalProperties: {type: integer}, rules: ["self.all(k, v, size(k) == v)"]}
  since: 33
  values: [{a: 1}, {a: 2}]
- schema:
    type: array
    items: {type: object, properties: {k: {type: string}, v: {type: integer}}}
    rules: ["self.all(a, self.exists_one(b, a.k == b.k))", "self.exists(a, a.v > 0)"]
  values: [[], [{k: a}, {k: b, v: 1}], [{k: a}], [{k: a, v: 1}, {k: a}], [{v: 1}]]
- schema:
    type: array
    items: {type: integer}
    rules: ["self.isSorted() && self.filter(x, x > 1).map(x, x * 2).sum() < 10 && self.min() != 0 && self.indexOf(2) < 2"]
  since: 34
  values: [[1, 2], [2, 1], [2, 3], [0], [], [1, 1, 2]]
- {schema: {type: array, items: {type: string}, rules: ["sets.contains(['a', 'b'], self) && self.join('') != 'ba'"]}, since: 30, values: [[a], [c], [b, a]]}
- schema: {type: array, x-kubernetes-list-type: set, items: {type: string}, rules: ["self == ['a', 'b']"]}
  values: [[a, b], [a, c], [a]]
  open: [[b, a]]
- {schema: {type: array, x-kubernetes-list-type: set, items: {type: string}, rules: ["size(self + ['a']) == 1"]}, open: [[a], [b]]}
- schema:
    type: object
    x-kubernetes-embedded-resource: true
    x-kubernetes-preserve-unknown-fields: true
    rules: ["self.kind == 'A' && self.metadata.name.startsWith('a')"]
  values: [{apiVersion: v1, kind: A, metadata: {name: a}}, {apiVersion: v1, kind: A, metadata: {name: b}}]

# Rules on changes.
- {schema: {type: string, rules: ["self == oldSelf"]}, values: [a, b, null]}
- {schema: {type: integer, rules: ["self > oldSelf"]}, values: [1, 2]}
- {schema: {type: string, format: duration, rules: ["self == oldSelf"]}, values: [60s, 1m, 2m]}
- {schema: {type: array, x-kubernetes-list-type: set, items: {type: string}, rules: ["self == oldSelf"]}, values: [[a, b], [b, a], [a, c]]}
- {schema: {type: array, items: {type: string}, rules: ["oldSelf.all(x, x in self)", "self != oldSelf"]}, values: [[a, b], [b, a], [a]]}
- schema: {type: object, properties: {a: {type: integer, default: 1}, b: {type: string}}, rules: ["self == oldSelf"]}
  values: [{}, {a: 1}, {a: 2}, {b: x}]
- schema:
    type: array
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [k]
    items: {type: object, required: [k], properties: {k: {type: string}, v: {type: integer, rules: ["self >= oldSelf", "self != 3"]}}}
  values: [[{k: a, v: 2}], [{k: b, v: 1}, {k: a, v: 3}], [{k: a, v: 3}, {k: b, v: 0}], [{k: a}]]
- schema: {type: integer, x-kubernetes-validations: [{rule: "oldSelf.hasValue() ? self >= oldSelf.value() : self == 1", optionalOldSelf: true}]}
  since: 30
  values: [1, 2, null]
