# Reads traces of "seconds jobs_left squeue_seconds", one for each of `labels`, and prints an SVG.
FNR == 1 { series++ }
{
  n = ++points[series]; time[series, n] = $1 + 0; value[1, series, n] = $2 + 0; value[2, series, n] = $3 * 1000
  if (time[series, n] > end) end = time[series, n]
  for (panel = 1; panel <= 2; panel++) if (value[panel, series, n] > top[panel]) top[panel] = value[panel, series, n]
}
function step(most,    unit) {
  for (unit = 1; most / unit > 50; unit *= 10) {}
  return most / unit > 25 ? 10 * unit : most / unit > 10 ? 5 * unit : 2 * unit
}
function x(seconds) { return 70 + 660 * seconds / end }
function y(panel, amount) { return 250 * panel - 180 * amount / top[panel] }
function text(at_x, at_y, anchor, words) { printf "<text x='%.0f' y='%.0f' text-anchor='%s'>%s</text>\n", at_x, at_y, anchor, words }
END {
  split(labels, label, ";"); split("#777777 #0072b2 #d55e00", colour, " "); split("Jobs left;squeue latency (ms)", title, ";")
  print "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='550' font-family='sans-serif' font-size='13'>"
  print "<rect width='760' height='550' fill='white'/>"
  for (s = 1; s <= series; s++) {
    printf "<rect x='%d' y='16' width='18' height='4' fill='%s'/>\n", 220 * s - 150, colour[s]
    text(220 * s - 126, 23, "start", label[s])
  }
  for (panel = 1; panel <= 2; panel++) {
    text(70, 250 * panel - 192, "start", title[panel])
    for (tick = 0; tick <= top[panel]; tick += step(top[panel])) {
      printf "<path d='M70 %.0fH730' stroke='#dddddd'/>\n", y(panel, tick)
      text(62, y(panel, tick) + 4, "end", tick)
    }
    for (tick = 0; tick <= end; tick += step(end)) text(x(tick), 250 * panel + 18, "middle", tick)
    for (s = 1; s <= series; s++) {
      printf "<polyline fill='none' stroke-width='1.5' stroke='%s' points='", colour[s]
      for (n = 1; n <= points[s]; n++) printf "%.1f,%.1f ", x(time[s, n]), y(panel, value[panel, s, n])
      print "'/>"
    }
  }
  text(400, 540, "middle", "Seconds since scancel")
  print "</svg>"
}
