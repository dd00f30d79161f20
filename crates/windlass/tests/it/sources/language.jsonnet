// Each field is compared with what the reference implementation gives.
local fractions = [0.1, 0.5, -0.3, 1 / 3, 1e-5, 0.00001234, 0.001, 123456.789, 1e21, 1e23, 2 / 1024, 5e-324, 0];
local tree = { a: 0.1, b: [1, 0.7, { c: null, 'd e': 'x "0.1" é\n' }], e: {}, f: [], g: true, hidden:: 1 };
local count(n, total) = if n == 0 then total else count(n - 1, total + 1) tailstrict;
local depth(n) = if n == 0 then 0 else 1 + depth(n - 1);
local lazy = { used: 0.1, unused: error 'never read', late: self.used * 2 };
{
  concatenation: [['' + n, n + '', 'a' + n + 'b' + n, ('%d' % 1) + n] for n in fractions] + ['' + tree, 1 + 2 + 'a', 'a' + if true then 0.1 else 2],
  toString: [std.toString(it) for it in fractions + [tree, 'a', null]],
  percent: ['%s %.2f %g %d%%' % [n, n, n, n] for n in fractions[:8]] + ['%s' % 0.1, '%s' % [tree], '%*d|%-5s|' % [4, 1, 0.1], '' % []],
  rounding: ['%.0f %.1f %f %.2f' % [n, n, n, n] for n in [2.5, -2.25, 0.125, 1.005, 0.0000005, 99.95]],
  percentByName: ['%(used)s %(late)0.3f %(late)d' % lazy, '%(h)s' % { h:: 0.2 }, std.format('%s', [0.3]), 'none' % lazy],
  percentLayout: [local f = '%s'; f  // a comment with %
                                  % 0.1, 7 % 4 % 2, -7 % 4 * 2, 2 * 7 % 4, if true then 5 % 3 else 0, (7) % (4), { [(3 % 2) + '']: 1 }],
  shadowedStd: local std = 1; '%s' % std + 0.1,
  manifestJson: [std.manifestJson(tree), std.manifestJsonMinified(tree), std.manifestJsonEx(tree, '\t', key_val_sep=' = ')],
  manifestYaml: [std.manifestYamlDoc(tree), std.manifestYamlDoc(tree, true, quote_keys=false), std.manifestYamlStream([tree, 0.1])],
  manifestOthers: [
    std.manifestToml({ a: 0.1, t: { l: [0.2] } }),
    std.manifestIni({ main: { a: 0.1 }, sections: { s: { b: [1, 'x'] } } }),
    std.manifestPython(tree),
    std.manifestPythonVars({ a: 0.1 }),
    std.manifestXmlJsonml(['a', { b: 'c' }, 'd']),
  ],
  stringsAsArrays: [
    std.foldl(function(a, b) b + a, 'abc', ''),
    std.foldr(function(a, b) b + a, 'abc', ''),
    std.sort('cab'),
    std.uniq('aab'),
    std.set('abca'),
    std.setInter('ab', 'bc'),
    std.setMember('a', 'abc'),
    [strip('abcba', ['a', 'bc']) for strip in [std.stripChars, std.lstripChars, std.rstripChars]],
  ],
  keyFunctions: [std.sort([3, 1, 2], keyF=function(n) -n), std.set([[1], [1]]), std.setUnion([1], [2]), std.setDiff([1, 2], [2])],
  parseYaml: std.map(std.parseYaml, [
    'on: yes\ny: 1\nd: 2024-01-01\nf: 1.10',
    '---\na: 1',
    'a: 1\n---\n---\nb: 1\n---\n',
    '',
    "a: '---'\na: [1,\n  2]",
    'a: >\n  x\n   y\n',
  ]),
  recursion: [count(20000, 0), depth(150)],
  objects: [{ a: 1, b: self.a } + { a+: 1, c: super.a, d: 'a' in super }, { [k + '!']: 1 % 1 for k in ['a'] if k != '' + 1 }],
  text: [
    |||
      a %s
    ||| % 0.1,
    std.strReplace('aXa', 'X', 'é'),
    std.splitLimit('a.b.c', '.', 1),
    std.base64('abc'),
    std.md5('a'),
    std.escapeStringJson('é\u007f'),
    std.substr('héllo', 1, 3),
    'hello'[1:4:2],
    std.join('-', ['a', null, 'b']),
    std.lines(['a']),
    std.parseJson('{"a": [1.5]}'),
    '%05.1f %x %e %c %o' % [2.55, 255, 1234.5, 65, 8],
  ],
  collections: [
    std.mergePatch({ a: { b: 1 } }, { a: { b: null, c: 1 } }),
    std.prune({ a: [null, {}], b: 1 }),
    std.flatMap(function(c) c + c, 'ab'),
    std.map(std.codepoint, 'ab'),
    std.mapWithIndex(function(i, c) c + i, 'ab'),
    std.member('abc', 'b'),
    std.reverse([1, 2]),
    std.objectKeysValues({ a: 1 }),
    std.get({}, 'a', 1),
    std.length(std.objectFields(std)),
    std.minArray([2, 1]),
    std.repeat('ab', 2),
    std.flattenDeepArray([[1, [2]]]),
    std.objectRemoveKey({ a: 1, b: 2 }, 'a'),
  ],
}
