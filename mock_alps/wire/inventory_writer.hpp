#pragma once

#include "mock_alps/machine/machine.hpp"
#include "mock_alps/wire/engine.hpp"
#include "mock_alps/wire/xml_writer.hpp"

namespace mock_alps {

void write_inventory(XmlWriter& xml, const Machine& machine, const Form& form, bool with_nodes,
                     bool with_reservations);

void write_system(XmlWriter& xml, const Machine& machine);

}  // namespace mock_alps
