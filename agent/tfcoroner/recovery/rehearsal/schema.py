"""The parts of `providers schema -json` that the rehearsal reads."""

from msgspec import Struct, field

from tfcoroner.recovery.rehearsal.plan import PlannedChange


class Attribute(Struct, gc=False):
    type: object = None
    required: bool = False
    optional: bool = False
    computed: bool = False
    sensitive: bool = False
    required_for_import: bool = False


class NestedBlock(Struct, gc=False):
    min_items: int = 0


class Attributes(Struct):
    attributes: dict[str, Attribute] = {}
    block_types: dict[str, NestedBlock] = {}

    @property
    def required(self) -> set[str]:
        blocks = {name for name, one in self.block_types.items() if one.min_items}
        return blocks | {name for name, one in self.attributes.items() if one.required}


class BlockSchema(Struct):
    block: Attributes = field(default_factory=Attributes)


class ProviderSchema(Struct):
    resource_schemas: dict[str, BlockSchema] = {}
    data_source_schemas: dict[str, BlockSchema] = {}
    resource_identity_schemas: dict[str, Attributes] = {}
    list_resource_schemas: dict[str, BlockSchema] = {}


class TypeSchema(Struct, kw_only=True):
    attributes: dict[str, Attribute]
    identity: dict[str, Attribute]
    """It is empty where the core or the type has no identities."""
    list_arguments: dict[str, Attribute] | None
    """It is None where the type cannot be listed."""
    data_source: Attributes | None
    """The data source of the same name, if there is one."""

    @property
    def secrets(self) -> list[str]:
        """The attributes that the provider fills with a secret."""
        return [name for name, one in self.attributes.items() if one.sensitive and one.computed]


class Schemas(Struct):
    provider_schemas: dict[str, ProviderSchema] = {}

    def of(self, planned: PlannedChange) -> TypeSchema:
        # Terraform 0.12 names a provider with its alias here, and without it there.
        provider = self.provider_schemas.get(planned.provider_name) or self.provider_schemas.get(
            planned.provider_name.partition(".")[0], ProviderSchema()
        )
        listing = provider.list_resource_schemas.get(planned.type)
        data_source = provider.data_source_schemas.get(planned.type)
        return TypeSchema(
            attributes=provider.resource_schemas.get(planned.type, BlockSchema()).block.attributes,
            identity=provider.resource_identity_schemas.get(planned.type, Attributes()).attributes,
            list_arguments=listing.block.attributes if listing else None,
            data_source=data_source.block if data_source else None,
        )
