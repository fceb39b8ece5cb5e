# usage: cmake -DPAGE=docs/NAME.md -DSECTION=N -DVERSION=V -DMD2MAN=PROGRAM -DOUTPUT=FILE -P ManPage.cmake
#
# Makes a man page from a docs page whose heading is "# NAME: what it is".
file(READ ${PAGE} text)
if(NOT text MATCHES "^# ([^:\n]+): ([^\n]+)\n(.*)")
  message(FATAL_ERROR "${PAGE} must open with '# NAME: what it is'")
endif()
set(name ${CMAKE_MATCH_1})
set(summary "${CMAKE_MATCH_2}")
# Links between pages lead nowhere in a terminal.
string(REGEX REPLACE "\\[([^]]+)\\]\\([^)]+\\)" "\\1" body "${CMAKE_MATCH_3}")

# Tables are too wide for a terminal, so each row becomes a term and its meaning.
set(cell " ?([^|\n]*) \\|")
while(body MATCHES "\n\\|${cell}([^\n]*)\n\\|[-|]+(\n(\\|[^\n]*\n)+)")
  set(table "${CMAKE_MATCH_0}")
  set(rows "${CMAKE_MATCH_3}")
  string(REGEX REPLACE "^ ([^|]*) \\|.*" "\\1" second_heading "${CMAKE_MATCH_2}")
  string(REPLACE " | | " " | " rows "${rows}")
  string(REGEX REPLACE "\n\\|${cell}${cell}${cell}" "\n\\1 (${second_heading}: \\2)\n: \\3\n" rows "${rows}")
  string(REGEX REPLACE "\n\\|${cell}${cell}" "\n\\1\n: \\2\n" rows "${rows}")
  string(REPLACE "${table}" "${rows}" body "${body}")
endwhile()

string(TOUPPER ${name} title)
file(WRITE ${OUTPUT}.md "# ${title} ${SECTION} \"\" \"slurm-alps ${VERSION}\"\n\n"
     "## Name\n\n${name} - ${summary}\n\n## Description\n${body}")
execute_process(COMMAND ${MD2MAN} -in ${OUTPUT}.md OUTPUT_VARIABLE roff COMMAND_ERROR_IS_FATAL ANY)

string(REGEX MATCHALL "\n\\.SH [^\n]+" headings "${roff}")
foreach(heading IN LISTS headings)
  string(TOUPPER "${heading}" upper)
  string(REPLACE "${heading}\n" "${upper}\n" roff "${roff}")
endforeach()
file(WRITE ${OUTPUT} "${roff}")
